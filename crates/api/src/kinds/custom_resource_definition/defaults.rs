//! That each default in a schema is a value which the schema allows.

use coracle_model::json::Json;
use serde_json::json;

use crate::custom::schema::Schema;
use crate::custom::{embedded, shaping, values};
use crate::validation::{Field, FieldError, Findings};

/// `root` is structural.
pub fn validate(root: Field) {
    validate_node(root, &Schema::root(&root), &[]);
}

/// `header_path` leads here from a resource, if this is within its `apiVersion`, `kind` or `metadata`.
fn validate_node(source: Field, schema: &Schema, header_path: &[&str]) {
    if let Some(default) = source.optional("default") {
        let mut errors = default.trial(|| match header_path {
            [] => validate_shape(default, schema),
            path => validate_in_header(default, path),
        });
        if errors.is_empty() {
            errors = default.trial(|| values::validate(schema, default, None));
        }
        errors.iter_mut().filter(|it| it.field == FieldError::NOWHERE).for_each(|it| it.field = default.path());
        default.adopt(errors);
    }
    if let Some(items) = &schema.items {
        validate_node(source.get("items"), items, &[]);
    }
    for (name, property) in &schema.properties {
        let is_header = !header_path.is_empty() || schema.is_resource && embedded::HEADER.contains(&name.as_str());
        let path = if is_header { [header_path, &[name]].concat() } else { Vec::new() };
        validate_node(source.get("properties").key(name), property, &path);
    }
}

fn validate_shape(default: Field, schema: &Schema) {
    match shaping::prune(schema, &mut default.value.clone()) {
        // What is unknown in metadata is dropped when the default is used.
        Ok(unknown) if unknown.iter().all(|path| path.split('.').rev().skip(1).any(|step| step == "metadata")) => {}
        Ok(_) => default.invalid("must not have unknown fields"),
        Err(fault) => default.invalid(fault),
    }
    if schema.is_resource && default.is_object() {
        embedded::validate(default);
    }
    embedded::validate_below(schema, default);
}

fn validate_in_header(default: Field, path: &[&str]) {
    let mut resource = json!({"apiVersion": "v1", "kind": "Any"});
    path.iter().fold(&mut resource, |value, name| value.at(name)).clone_from(default.value);
    let malformed = shaping::prune(&Schema::root(&json!({})), &mut resource).err();
    if let Some(fault) =
        malformed.or_else(|| Findings::of(&resource, embedded::validate).first().map(ToString::to_string))
    {
        default.invalid(format_args!("must result in valid metadata: {fault}"));
    }
}
