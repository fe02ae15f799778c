//! Which keywords a definition's schema may use, and with which others.

use std::collections::BTreeSet;

use coracle_model::json::Json;
use serde_json::Value;

use crate::custom::embedded::HEADER;
use crate::custom::formats::Format;
use crate::validation::Field;

pub const UNSUPPORTED: [&str; 6] =
    ["id", "additionalItems", "patternProperties", "definitions", "dependencies", "$ref"];
pub const JUNCTORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];
const LIST_TYPE: &str = "x-kubernetes-list-type";
const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
const MAP_TYPE: &str = "x-kubernetes-map-type";

/// Those that still mean the same when the status is validated apart from the rest.
const ROOT_KEYWORDS_WITH_STATUS: [&str; 22] = [
    "description",
    "type",
    "format",
    "title",
    "maximum",
    "exclusiveMaximum",
    "minimum",
    "exclusiveMinimum",
    "maxLength",
    "minLength",
    "pattern",
    "maxItems",
    "minItems",
    "uniqueItems",
    "multipleOf",
    "required",
    "items",
    "properties",
    "externalDocs",
    "example",
    "x-kubernetes-preserve-unknown-fields",
    "x-kubernetes-validations",
];

/// The schemas directly inside `schema`.
pub fn children(schema: &Value) -> impl Iterator<Item = &Value> {
    let single = ["items", "additionalProperties", "not"].into_iter().filter_map(|keyword| schema.get(keyword));
    let properties = schema["properties"].members().map(|(_, property)| property);
    single.chain(properties).chain(JUNCTORS.into_iter().flat_map(|keyword| schema[keyword].items()))
}

pub fn unrecognized_formats(definition: &Value) -> BTreeSet<&str> {
    let versions = definition["spec"]["versions"].items().iter();
    let (mut unvisited, mut found) =
        (Vec::from_iter(versions.map(|it| &it["schema"]["openAPIV3Schema"])), BTreeSet::new());
    while let Some(schema) = unvisited.pop() {
        let is_known = |name: &&str| match schema["type"].text() {
            "integer" => matches!(*name, "int32" | "int64"),
            "number" => matches!(*name, "float" | "double"),
            "string" | "" => Format::named(name).is_some(),
            _ => false,
        };
        found.extend(schema["format"].as_str().filter(|name| !is_known(name)));
        unvisited.extend(children(schema));
    }
    found
}

pub fn validate_root(root: Field, has_status: bool) {
    const CONDITION: &str = "at the root of the schema if the status subresource is enabled";
    if has_status && root.optional("type").is_some_and(|it| it.text() != "object") {
        root.get("type").invalid(format_args!(r#"only "object" is allowed as the type {CONDITION}"#));
    } else if has_status
        && let Some((keyword, _)) = root.members().find(|(it, _)| !ROOT_KEYWORDS_WITH_STATUS.contains(&it.as_str()))
    {
        let allowed = ROOT_KEYWORDS_WITH_STATUS.join(" ");
        root.invalid_value(keyword.as_str(), format_args!("only [{allowed}] fields are allowed {CONDITION}"));
    }
    if root["nullable"].is_true() {
        root.get("nullable").forbidden("nullable cannot be true at the root");
    }
    validate(root, Place { is_root: true, ..Place::default() });
}

#[derive(Clone, Copy, Default)]
struct Place<'a> {
    is_root: bool,
    /// Within the `apiVersion`, `kind` or `metadata` of a resource.
    in_header: bool,
    /// Where this is, if it may have no defaults.
    without_defaults: Option<&'a str>,
}

fn validate(schema: Field, place: Place) {
    validate_own_keywords(schema, place);
    validate_list_type(schema);
    let inner = Place { is_root: false, ..place };
    if let Some(values) = schema.optional("additionalProperties") {
        if !schema["properties"].is_zero() && !values.is_true() {
            values.forbidden("additionalProperties and properties are mutual exclusive");
        }
        let in_metadata = place.in_header.then_some("inside additionalProperties applying to object metadata");
        validate(values, Place { without_defaults: in_metadata.or(place.without_defaults), ..inner });
    }
    let is_resource = place.is_root || schema["x-kubernetes-embedded-resource"].is_true();
    for (name, property) in schema.get("properties").entries() {
        if is_resource && HEADER.contains(&name) {
            let top_level = place.is_root.then(|| format!("in top-level {name}"));
            let without_defaults = top_level.as_deref().or(place.without_defaults);
            validate(property, Place { in_header: true, without_defaults, ..inner });
        } else {
            validate(property, inner);
        }
    }
    let alternatives = JUNCTORS.into_iter().filter_map(|keyword| schema.optional(keyword)).flat_map(Field::each);
    alternatives.chain(schema.optional("not")).chain(schema.optional("items")).for_each(|it| validate(it, inner));
}

fn validate_own_keywords(schema: Field, place: Place) {
    if let Some((default, place)) = schema.optional("default").zip(place.without_defaults) {
        default.forbidden(format_args!("must not be set {place}"));
    }
    for keyword in UNSUPPORTED {
        schema.optional(keyword).into_iter().for_each(|it| it.forbidden(format_args!("{keyword} is not supported")));
    }
    if let Some(value_type) = schema.optional("type") {
        value_type.must_be_one_of(&TYPES);
        if value_type.text() == "null" {
            value_type.forbidden("type cannot be set to null, use nullable as an alternative");
        }
    }
    if !schema["items"].items().is_empty() {
        schema.get("items").forbidden("items must be a schema object and not an array");
    }
    if place.in_header && schema["x-kubernetes-embedded-resource"].is_true() {
        schema.get("x-kubernetes-embedded-resource").forbidden("must not be used inside of resource meta");
    }
    if schema["uniqueItems"].is_true() {
        schema
            .get("uniqueItems")
            .forbidden("uniqueItems cannot be set to true since the runtime complexity becomes quadratic");
    }
    if schema["x-kubernetes-preserve-unknown-fields"] == false {
        schema.get("x-kubernetes-preserve-unknown-fields").invalid("must be true or undefined");
    }
    if let Some(map_type) = schema.optional(MAP_TYPE) {
        must_be(schema.get("type"), "object", "if x-kubernetes-map-type is specified");
        map_type.must_be_one_of(&["atomic", "granular"]);
    }
}

pub fn must_be(keyword: Field, expected: &str, condition: &str) {
    if keyword.is_null() {
        keyword.required(format_args!("must be {expected} {condition}"));
    } else if keyword.text() != expected {
        keyword.invalid(format_args!("must be {expected} {condition}"));
    }
}

fn validate_list_type(list: Field) {
    if !list[LIST_KEYS].is_null() {
        must_be(list.get(LIST_TYPE), "map", "if x-kubernetes-list-map-keys is non-empty");
    }
    let Some(list_type) = list.optional(LIST_TYPE) else { return };
    must_be(list.get("type"), "array", "if x-kubernetes-list-type is specified");
    list_type.must_be_one_of(&["atomic", "set", "map"]);
    let items = list.get("items");
    match list_type.text() {
        "map" => validate_map_keys(list.get(LIST_KEYS), items),
        "set" if list["type"] == "array" => {
            let merging = match items["type"].text() {
                "array" => items.optional(LIST_TYPE),
                "object" => Some(items.get(MAP_TYPE)),
                _ => None,
            };
            if let Some(merging) = merging.filter(|merging| merging.text() != "atomic") {
                merging.invalid("must be atomic as item of a list with x-kubernetes-list-type=set");
            }
        }
        _ => {}
    }
    if matches!(list_type.text(), "map" | "set") && items["nullable"].is_true() {
        items.get("nullable").forbidden(format_args!("cannot be nullable when {LIST_TYPE} is {}", list_type.text()));
    }
}

fn validate_map_keys(keys: Field, items: Field) {
    let is_object = items["type"] == "object";
    if keys.is_zero() {
        keys.required("must not be empty if x-kubernetes-list-type is map");
    }
    match items.value {
        Value::Null => items.required("must have a schema if x-kubernetes-list-type is map"),
        Value::Array(_) => items.invalid("must only have a single schema if x-kubernetes-list-type is map"),
        _ if is_object => {}
        _ => items.get("type").invalid("must be object if parent array's x-kubernetes-list-type is map"),
    }
    let mut seen = BTreeSet::new();
    for key in keys.items() {
        let property = items.get("properties").key(key.text());
        if is_object && !seen.insert(key.text()) {
            keys.invalid("must not contain duplicate entries");
        }
        if property.is_null() {
            if is_object {
                keys.invalid("entries must all be names of item properties");
            }
            continue;
        }
        if is_object && matches!(property["type"].text(), "array" | "object") {
            property.get("type").invalid("must be a scalar type if parent array's x-kubernetes-list-type is map");
        }
        let because = format!("this property is in {LIST_KEYS}, so it");
        if property["default"].is_null() && !items["required"].items().contains(key) {
            property.get("default").required(format_args!("{because} must have a default or be a required property"));
        }
        if property["nullable"].is_true() {
            property.get("nullable").forbidden(format_args!("{because} cannot be nullable"));
        }
    }
}
