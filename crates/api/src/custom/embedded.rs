//! The `apiVersion`, `kind` and `metadata` of a custom object, and of the objects that it embeds.

use coracle_model::names::{self, Problems};
use coracle_model::schema::{self, Message};
use serde_json::Value;

use super::schema::Schema;
use crate::validation::{Field, metadata};

/// The members that every resource has, whatever its schema says.
pub const HEADER: [&str; 3] = ["apiVersion", "kind", "metadata"];

pub fn metadata_message() -> Option<&'static Message> {
    schema::message_for("v1", "ConfigMap")?.field("metadata")?.shape.message()
}

/// Gives the header of the resource at `path` its types, and returns the unknown fields of its metadata.
pub(super) fn conform(path: &str, resource: &mut Value) -> Result<Vec<String>, String> {
    for name in ["apiVersion", "kind"] {
        if let Some(value) = resource.get(name).filter(|value| !value.is_string()) {
            return Err(format!("{path}.{name}: Invalid value: {value}: must be a string"));
        }
    }
    let Some((metadata, message)) = resource.get_mut("metadata").zip(metadata_message()) else { return Ok(Vec::new()) };
    schema::conform(message, metadata).map_err(|mismatch| match path {
        "" => mismatch.to_string(),
        path => format!("{path}.metadata: Invalid value: {mismatch}"),
    })
}

/// Validates the header of each resource below `field`.
pub fn validate_below(schema: &Schema, field: Field) {
    let visit = |schema: &Schema, field: Field| {
        if schema.is_resource && field.is_object() {
            validate(field);
        }
        validate_below(schema, field);
    };
    match (field.value, &schema.items) {
        (Value::Object(members), _) => {
            for (name, _) in members.iter().filter(|(_, member)| member.is_object() || member.is_array()) {
                schema.member(name).into_iter().for_each(|member| visit(member, schema.enter(field, name)));
            }
        }
        (Value::Array(_), Some(items)) => field.each().for_each(|item| visit(items, item)),
        _ => {}
    }
}

pub fn validate(resource: Field) {
    for (name, check) in [("apiVersion", api_version_problems as fn(&str) -> Problems), ("kind", kind_problems)] {
        match resource.get(name) {
            absent if absent.is_null() => absent.required(""),
            empty if empty.text().is_empty() => empty.invalid("must not be empty"),
            text => text.must_pass(check),
        }
    }
    let metadata = resource.get("metadata");
    metadata.get("generateName").must_pass_if_present(|prefix| names::path_segment(&format!("{prefix}x")));
    metadata.get("name").must_pass_if_present(names::path_segment);
    metadata.get("namespace").must_pass_if_present(names::dns_label);
    metadata::besides_names(metadata);
}

fn api_version_problems(text: &str) -> Problems {
    Problems::from_iter((text.matches('/').count() > 1).then(|| format!("unexpected GroupVersion string: {text}")))
}

pub fn kind_problems(kind: &str) -> Problems {
    let problems = names::dns_1035_label(&kind.to_lowercase()).join(",");
    let problem = format!("may have mixed case, but should otherwise match: {problems}");
    Problems::from_iter((!problems.is_empty()).then_some(problem))
}
