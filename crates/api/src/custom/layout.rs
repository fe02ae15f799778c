//! How a custom resource divides among its field managers.

use coracle_model::schema::{self, Shape};
use serde_json::Value;

use super::schema::{ListType, Schema};
use crate::managed::layout::{Deduced, Form, Identity, Layout, Member};

impl Layout for Schema {
    fn form(&self) -> Form<'_> {
        match self.value_type.as_str() {
            _ if self.int_or_string => Form::Scalar,
            "string" => Form::String,
            "integer" | "number" => Form::Number,
            "boolean" => Form::Boolean,
            "object" => Form::Object { atomic: self.is_atomic_map },
            "array" => Form::List {
                items: self.items.as_deref().map_or(&Deduced, |items| items),
                identity: match &self.list_type {
                    ListType::Atomic => Identity::Atomic,
                    ListType::Set => Identity::Value,
                    ListType::Map(keys) => Identity::Keys(keys.iter().map(String::as_str).collect()),
                },
            },
            _ => Form::Deduced,
        }
    }

    fn member(&self, name: &str) -> Option<Member<'_>> {
        let declared = |layout| Some(Member { layout, declared: true });
        match (name, self.properties.get(name), &self.additional_properties) {
            ("apiVersion" | "kind", ..) if self.is_resource => declared(&Shape::String),
            // Every kind's metadata is alike.
            ("metadata", ..) if self.is_resource => schema::message_for("v1", "ConfigMap")?.member(name),
            (_, Some(property), _) => declared(property),
            (.., Some(entries)) => Some(Member { layout: &**entries, declared: false }),
            _ if self.preserves_unknown_fields || (self.properties.is_empty() && !self.is_resource) => {
                Deduced.member(name)
            }
            _ => None,
        }
    }

    fn default_value(&self) -> Option<&Value> {
        self.default.as_ref()
    }
}
