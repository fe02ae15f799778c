//! That a schema is structural: every value has one type, which `allOf`, `anyOf`, `oneOf` and `not` only narrow.

use coracle_model::json::Json;
use serde_json::{Value, json};

use super::keywords::{JUNCTORS, UNSUPPORTED, children, must_be};
use crate::custom::pattern::Pattern;
use crate::validation::Field;

const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const PRESERVES: &str = "x-kubernetes-preserve-unknown-fields";

/// What only the structure may say, and what an alternative must have in its place.
const STRUCTURAL_KEYWORDS: [(&str, &str); 13] = [
    ("type", "empty"),
    ("additionalProperties", "undefined"),
    ("default", "undefined"),
    ("title", "empty"),
    ("description", "empty"),
    ("nullable", "false"),
    (PRESERVES, "false"),
    (EMBEDDED, "false"),
    (INT_OR_STRING, "false"),
    ("x-kubernetes-list-map-keys", "empty"),
    ("x-kubernetes-list-type", "undefined"),
    ("x-kubernetes-map-type", "undefined"),
    ("x-kubernetes-validations", "empty"),
];

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Root,
    Item,
    Member,
}

/// Whether it keeps to the keywords that a structural schema can have at all.
pub fn is_expressible(schema: &Value) -> bool {
    UNSUPPORTED.iter().chain(&["$schema"]).all(|keyword| schema[keyword].is_null())
        && schema["items"].items().is_empty()
        && schema[PRESERVES] != false
        && children(schema).all(is_expressible)
}

pub fn validate(root: Field) {
    validate_node(root, Level::Root);
    alternatives(root).for_each(|alternative| validate_declared(alternative, root));
}

fn validate_node(schema: Field, level: Level) {
    let (value_type, is_embedded) = (schema.get("type"), schema[EMBEDDED].is_true());
    match schema.optional("items") {
        Some(items) => validate_node(items, Level::Item),
        None if value_type.text() == "array" => schema.get("items").required("must be specified"),
        None => {}
    }
    schema.get("properties").entries().for_each(|(_, property)| validate_node(property, Level::Member));
    if let Some(values) = schema.optional("additionalProperties") {
        if level == Level::Root {
            values.forbidden("must not be used at the root");
        }
        if is_embedded {
            values.forbidden("must not be used if x-kubernetes-embedded-resource is set");
        }
        if values.is_object() {
            validate_node(values, Level::Member);
        }
    }
    if schema[INT_OR_STRING].is_true() {
        let others = [PRESERVES, EMBEDDED].into_iter().filter_map(|keyword| schema.optional(keyword));
        others.for_each(|keyword| keyword.invalid("must be false if x-kubernetes-int-or-string is true"));
    }
    validate_narrowing(schema, true, true);

    if is_embedded {
        must_be(value_type, "object", "if x-kubernetes-embedded-resource is true");
        if !schema[PRESERVES].is_true() && schema["properties"].is_zero() {
            schema
                .get("properties")
                .required(format_args!("must not be empty if {EMBEDDED} is true without {PRESERVES}"));
        }
    } else if value_type.is_null() && !schema[INT_OR_STRING].is_true() && !schema[PRESERVES].is_true() {
        value_type.required(match level {
            Level::Root => "must not be empty at the root",
            Level::Item => "must not be empty for specified array items",
            Level::Member => "must not be empty for specified object fields",
        });
    }
    if level == Level::Root && !value_type.is_null() && value_type.text() != "object" {
        value_type.invalid("must be object at the root");
    }
    if level == Level::Root || is_embedded {
        validate_header(schema.get("properties"), level);
    }
}

fn validate_header(properties: Field, level: Level) {
    for (name, expected) in [("kind", "string"), ("apiVersion", "string"), ("metadata", "object")] {
        if !properties[name].is_null() && properties[name]["type"] != expected {
            let value_type = properties.key(name).get("type");
            value_type.invalid_value(value_type.text(), format_args!("must be {expected}"));
        }
    }
    let is_allowed = |(keyword, value): (&String, &Value)| match keyword.as_str() {
        "properties" => value.members().all(|(name, _)| name == "name" || name == "generateName"),
        keyword => matches!(keyword, "type" | "default" | "example" | "externalDocs"),
    };
    if level == Level::Root && !properties["metadata"].members().all(is_allowed) {
        properties.key("metadata").forbidden(
            "must not specify anything other than name and generateName, but metadata is implicitly specified",
        );
    }
}

fn alternatives(schema: Field<'_>) -> impl Iterator<Item = Field<'_>> {
    let listed = JUNCTORS.into_iter().filter_map(move |keyword| schema.optional(keyword));
    listed.flat_map(Field::each).chain(schema.optional("not"))
}

/// "An integer or a string" may be spelled out as the `anyOf` of a structural node, or of the first of its `allOf`.
fn validate_narrowing(schema: Field, is_structural: bool, may_spell_types: bool) {
    if let Some(fault) = schema["pattern"].as_str().and_then(Pattern::fault) {
        schema.get("pattern").invalid(format_args!("must be a valid regular expression, but isn't: {fault}"));
    }
    for (keyword, listed) in JUNCTORS.into_iter().filter_map(|keyword| Some((keyword, schema.optional(keyword)?))) {
        if keyword == "anyOf" && may_spell_types && *listed == json!([{"type": "integer"}, {"type": "string"}]) {
            continue;
        }
        for (index, alternative) in listed.each().enumerate() {
            validate_alternative(alternative, is_structural && (keyword, index) == ("allOf", 0));
        }
    }
    schema.optional("not").into_iter().for_each(|alternative| validate_alternative(alternative, false));
}

fn validate_alternative(schema: Field, may_spell_types: bool) {
    validate_narrowing(schema, false, may_spell_types);
    let properties = schema.get("properties");
    let inner = properties.entries().map(|(_, property)| property).chain(schema.optional("items"));
    inner.for_each(|inner| validate_alternative(inner, false));
    for (keyword, expected) in STRUCTURAL_KEYWORDS {
        schema
            .optional(keyword)
            .into_iter()
            .for_each(|it| it.forbidden(format_args!("must be {expected} to be structural")));
    }
    if !properties["metadata"].is_null() {
        properties.key("metadata").forbidden("must not be specified in a nested context");
    }
}

/// That each field which `alternative` speaks of is also in the `structure`.
fn validate_declared(alternative: Field, structure: Field) {
    if structure.is_null() {
        return structure.required(format_args!("because it is defined in {}", alternative.path()));
    }
    alternatives(alternative).for_each(|inner| validate_declared(inner, structure));
    alternative.optional("items").into_iter().for_each(|items| validate_declared(items, structure.get("items")));
    for (name, property) in alternative.get("properties").entries() {
        validate_declared(property, structure.get("properties").key(name));
    }
}
