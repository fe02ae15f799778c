//! A custom resource's structural schema, in the form that objects are walked with.

use std::collections::BTreeMap;

use coracle_model::Text;
use coracle_model::json::Json;
use serde_json::Value;

use super::formats::Format;
use super::pattern::Pattern;
use crate::validation::Field;

/// The default is the schema that says nothing.
#[derive(Default)]
pub struct Schema {
    /// `object`, `array`, `string`, `integer`, `number`, `boolean`, or empty for any.
    pub value_type: Text,
    pub nullable: bool,
    pub default: Option<Value>,
    pub properties: BTreeMap<String, Schema>,
    /// The schema of a map's values.
    pub additional_properties: Option<Box<Schema>>,
    pub items: Option<Box<Schema>>,

    pub int_or_string: bool,
    pub preserves_unknown_fields: bool,
    /// Whether the value has an `apiVersion`, a `kind` and `metadata`, as the root does.
    pub is_resource: bool,
    pub list_type: ListType,
    pub is_atomic_map: bool,

    pub format: Option<Format>,
    pub pattern: Option<Pattern>,
    pub allowed: Vec<Value>,
    pub required: Vec<String>,
    /// Set by `additionalProperties: false`.
    pub is_closed: bool,
    pub minimum: Option<Bound>,
    pub maximum: Option<Bound>,
    pub multiple_of: Option<f64>,
    pub length: Limits,
    pub item_count: Limits,
    pub property_count: Limits,
    pub all_of: Vec<Schema>,
    pub any_of: Vec<Schema>,
    pub one_of: Vec<Schema>,
    pub not: Option<Box<Schema>>,
}

#[derive(Default)]
pub enum ListType {
    #[default]
    Atomic,
    Set,
    /// With the properties that identify an item.
    Map(Vec<String>),
}

#[derive(Clone, Copy)]
pub struct Bound {
    pub value: f64,
    pub exclusive: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub min: Option<i64>,
    pub max: Option<i64>,
}

impl Schema {
    /// From a version's `openAPIV3Schema`.
    pub fn root(source: &Value) -> Self {
        Self { is_resource: true, ..Self::new(source) }
    }

    /// Whatever is malformed in `source` is left out: refusing it is the definition's validation's job.
    pub fn new(source: &Value) -> Self {
        let child = |keyword| source.get(keyword).map(|child| Box::new(Self::new(child)));
        let children = |keyword: &str| source[keyword].items().iter().map(Self::new).collect();
        let texts = |keyword: &str| source[keyword].items().iter().map(|text| text.text().to_owned()).collect();
        let limits = |min: &str, max: &str| Limits { min: source[min].as_i64(), max: source[max].as_i64() };
        let bound = |keyword: &str, exclusive: &str| {
            source[keyword].as_f64().map(|value| Bound { value, exclusive: source[exclusive].is_true() })
        };
        Self {
            value_type: source["type"].text().into(),
            // `additionalProperties` may be a boolean, which says nothing of the values.
            nullable: source["nullable"].is_true() || source.is_boolean(),
            default: source.get("default").cloned(),
            properties: source["properties"].members().map(|(name, child)| (name.clone(), Self::new(child))).collect(),
            additional_properties: child("additionalProperties"),
            items: child("items"),
            int_or_string: source["x-kubernetes-int-or-string"].is_true(),
            preserves_unknown_fields: source["x-kubernetes-preserve-unknown-fields"].is_true(),
            is_resource: source["x-kubernetes-embedded-resource"].is_true(),
            list_type: match source["x-kubernetes-list-type"].text() {
                "set" => ListType::Set,
                "map" => ListType::Map(texts("x-kubernetes-list-map-keys")),
                _ => ListType::Atomic,
            },
            is_atomic_map: source["x-kubernetes-map-type"] == "atomic",
            format: Format::named(source["format"].text()),
            pattern: source["pattern"].as_str().map(Pattern::new),
            allowed: source["enum"].items().to_vec(),
            required: texts("required"),
            is_closed: source["additionalProperties"] == false,
            minimum: bound("minimum", "exclusiveMinimum"),
            maximum: bound("maximum", "exclusiveMaximum"),
            multiple_of: source["multipleOf"].as_f64(),
            length: limits("minLength", "maxLength"),
            item_count: limits("minItems", "maxItems"),
            property_count: limits("minProperties", "maxProperties"),
            all_of: children("allOf"),
            any_of: children("anyOf"),
            one_of: children("oneOf"),
            not: child("not"),
        }
    }

    /// The schema of an object's member, be it a property or an entry of a map.
    pub fn member(&self, name: &str) -> Option<&Self> {
        self.properties.get(name).or(self.additional_properties.as_deref())
    }

    /// The member of `object`, blamed as `object.name` if it is a property and as `object[name]` in a map.
    pub fn enter<'a>(&self, object: Field<'a>, name: &str) -> Field<'a> {
        if self.properties.contains_key(name) { object.member(name) } else { object.key(name) }
    }
}
