//! Encodes an OpenAPI v2 document as gnostic's `openapi.v2.Document`, the only form of it that client-go reads.
//!
//! It covers the keywords that coracle's documents use, less the security section, which no client of this form reads.

use serde_json::Value;

use crate::protobuf::wire::Writer;

/// Writes one JSON value as the fields of a message.
type Encoder = fn(&mut Writer, &Value);

pub(super) fn encode(document: &Value) -> Vec<u8> {
    let mut out = Writer::default();
    scalars(&mut out, document, &[(1, "swagger")]);
    out.nested(2, |out| scalars(out, &document["info"], &[(1, "title"), (2, "version")]));
    out.nested(8, |out| named(out, 2, members(&document["paths"]), path_item));
    out.nested(9, |out| named(out, 1, members(&document["definitions"]), schema));
    out.into_bytes()
}

fn path_item(out: &mut Writer, item: &Value) {
    for (number, method) in [(2, "get"), (3, "put"), (4, "post"), (5, "delete"), (8, "patch")] {
        each(out, number, &item[method], operation);
    }
    each(out, 9, &item["parameters"], parameter);
}

fn operation(out: &mut Writer, operation: &Value) {
    scalars(out, operation, &[(1, "tags"), (5, "operationId"), (6, "produces"), (7, "consumes")]);
    each(out, 8, &operation["parameters"], parameter);
    out.nested(9, |out| named(out, 1, members(&operation["responses"]), response));
    extensions(out, 13, operation);
}

fn parameter(out: &mut Writer, parameter: &Value) {
    // The outer records choose among alternatives: a parameter over a reference, then its place.
    out.nested(1, |out| match parameter["in"].as_str() {
        Some("body") => out.nested(1, |out| {
            scalars(out, parameter, &[(2, "name"), (3, "in"), (4, "required")]);
            each(out, 5, &parameter["schema"], schema);
        }),
        place => {
            let (place, type_number) = if place == Some("path") { (4, 5) } else { (3, 6) };
            let fields = [(1, "required"), (2, "in"), (4, "name"), (type_number, "type")];
            out.nested(2, |out| out.nested(place, |out| scalars(out, parameter, &fields)));
        }
    });
}

fn response(out: &mut Writer, response: &Value) {
    out.nested(1, |out| {
        scalars(out, response, &[(1, "description")]);
        each(out, 2, &response["schema"], wrapped_schema);
    });
}

fn schema(out: &mut Writer, node: &Value) {
    scalars(out, node, &[(1, "$ref"), (2, "format"), (4, "description"), (19, "required")]);
    each(out, 20, &node["enum"], any);
    each(out, 21, &node["additionalProperties"], wrapped_schema);
    each(out, 22, &node["type"], |out, name| out.text(1, name.as_str().unwrap_or_default()));
    each(out, 23, &node["items"], wrapped_schema);
    each(out, 25, &node["properties"], |out, properties| named(out, 1, members(properties), schema));
    extensions(out, 31, node);
}

fn wrapped_schema(out: &mut Writer, node: &Value) {
    out.nested(1, |out| schema(out, node));
}

/// gnostic holds a free-form value as YAML, which JSON is.
fn any(out: &mut Writer, value: &Value) {
    out.text(2, &value.to_string());
}

fn extensions(out: &mut Writer, number: u32, holder: &Value) {
    named(out, number, members(holder).filter(|(name, _)| name.starts_with("x-")), any);
}

fn named<'a>(out: &mut Writer, number: u32, entries: impl Iterator<Item = (&'a String, &'a Value)>, encode: Encoder) {
    for (name, value) in entries {
        out.nested(number, |out| {
            out.text(1, name);
            out.nested(2, |out| encode(out, value));
        });
    }
}

fn each(out: &mut Writer, number: u32, value: &Value, encode: Encoder) {
    for item in one_or_many(value) {
        out.nested(number, |out| encode(out, item));
    }
}

/// Writes those of `holder`'s members that are strings, lists of strings or true.
fn scalars(out: &mut Writer, holder: &Value, fields: &[(u32, &str)]) {
    for &(number, key) in fields {
        for value in one_or_many(&holder[key]) {
            match value {
                Value::String(text) => out.text(number, text),
                Value::Bool(true) => out.integer(number, 1),
                _ => {}
            }
        }
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        single => std::slice::from_ref(single),
    }
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
