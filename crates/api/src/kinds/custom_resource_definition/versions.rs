//! A definition's versions, with their subresources, columns and selectable fields.

use std::collections::BTreeSet;

use coracle_model::json::Json;
use serde_json::Value;

use super::{defaults, keywords, label_problems, structure};
use crate::cel::SchemaRules;
use crate::custom::{COLUMN_FORMATS, COLUMN_TYPES};
use crate::validation::Field;

const MAX_SELECTABLE_FIELDS: usize = 8;
const MAX_WARNING_BYTES: usize = 256;

pub fn validate(spec: Field, old_spec: &Value) {
    let versions = spec.get("versions");
    for version in versions.each() {
        version.get("name").must_pass(label_problems);
        validate_deprecation(version);
        if version["schema"]["openAPIV3Schema"].is_null() && !spec["preserveUnknownFields"].is_true() {
            version.get("schema").get("openAPIV3Schema").required("");
        }
    }
    if BTreeSet::from_iter(versions.items().iter().map(|it| it["name"].text())).len() < versions.items().len() {
        versions.invalid_value(names_of(&versions), "must contain unique version names");
    }
    if versions.items().iter().filter(|version| version["storage"].is_true()).count() != 1 {
        versions.invalid_value(names_of(&versions), "must have exactly one version marked as storage version");
    }
    if let Some(first) = versions.items().first().filter(|first| !first["name"].is_zero()) {
        spec.get("version").text_must_pass(first["name"].text(), label_problems);
    }

    for (holder, sharers) in parts(spec, "schema", "validation") {
        let has_status = sharers.iter().any(|version| !version["subresources"]["status"].is_null());
        let is_unchanged = old_spec["versions"]
            .items()
            .iter()
            .any(|old| old["schema"] == *holder.value && has_status != old["subresources"]["status"].is_null());
        if let Some(schema) = holder.optional("openAPIV3Schema").filter(|_| !is_unchanged) {
            validate_schema(schema, has_status);
        }
    }
    for (subresources, _) in parts(spec, "subresources", "subresources") {
        subresources.optional("scale").into_iter().for_each(validate_scale);
    }
    for (columns, _) in parts(spec, "additionalPrinterColumns", "additionalPrinterColumns") {
        columns.each().for_each(validate_column);
    }
    for (fields, sharers) in parts(spec, "selectableFields", "selectableFields") {
        sharers.iter().for_each(|version| validate_selectable_fields(fields, &version["schema"]["openAPIV3Schema"]));
    }
}

/// Shown in place of the versions, whose schemas can take a megabyte.
fn names_of(versions: &Value) -> Value {
    versions.items().iter().map(|version| version["name"].clone()).collect()
}

/// The `member` of each version, with the versions that have it. One that all share is blamed once, as
/// `spec.{shared_name}`, where `v1beta1` had it.
fn parts<'a>(spec: Field<'a>, member: &'static str, shared_name: &'static str) -> Vec<(Field<'a>, &'a [Value])> {
    let versions = spec.get("versions");
    match versions.value.items() {
        all @ [first, rest @ ..] if rest.iter().all(|version| version[member] == first[member]) => {
            vec![(spec.get(shared_name).showing(&first[member]), all)]
        }
        _ => versions.each().map(|version| (version.get(member), std::slice::from_ref(version.value))).collect(),
    }
}

fn validate_schema(schema: Field, has_status: bool) {
    let errors = schema.trial(|| {
        if structure::is_expressible(&schema) {
            let errors = schema.trial(|| structure::validate(schema));
            if errors.is_empty() {
                defaults::validate(schema);
            }
            schema.adopt(errors);
        }
        keywords::validate_root(schema, has_status);
    });
    if errors.is_empty() && !structure::is_expressible(&schema) {
        schema.invalid_value("", "OpenAPIV3Schema 'schema' is not supported");
    } else if errors.is_empty() {
        SchemaRules::vet(schema);
    }
    schema.adopt(errors);
}

fn validate_deprecation(version: Field) {
    let Some(warning) = version.optional("deprecationWarning") else { return };
    if !version["deprecated"].is_true() {
        warning.invalid("can only be set for deprecated versions");
    } else if warning.text().is_empty() {
        warning.invalid("must not be an empty string");
    } else if warning.text().len() > MAX_WARNING_BYTES {
        warning.invalid(format_args!("must be <= {MAX_WARNING_BYTES} characters long"));
    } else if let Some(index) = warning.text().find(char::is_control) {
        warning.invalid(format_args!(
            "must only contain printable UTF-8 characters; non-printable character found at index {index}"
        ));
    }
}

/// Returns whether the path is one.
fn validate_path(path: Field) -> bool {
    let is_path = path.text().starts_with('.');
    if path.must_be_set() && !is_path {
        path.invalid("must be a simple json path starting with .");
    }
    is_path
}

fn validate_scale(scale: Field) {
    let must_be_under = |path: Field, roots: &[&str], place: &str| {
        if validate_path(path) && !roots.iter().any(|root| path.text().starts_with(root)) {
            path.invalid(format_args!("should be a json path under {place}"));
        }
    };
    must_be_under(scale.get("specReplicasPath"), &[".spec."], ".spec");
    must_be_under(scale.get("statusReplicasPath"), &[".status."], ".status");
    if !scale["labelSelectorPath"].is_zero() {
        must_be_under(scale.get("labelSelectorPath"), &[".spec.", ".status."], "either .spec or .status");
    }
}

fn validate_column(column: Field) {
    column.get("name").must_be_set();
    let (value_type, format) = (column.get("type"), column.get("format"));
    let one_of = |allowed: &[&str]| format!("must be one of {}", allowed.join(","));
    if value_type.is_zero() {
        value_type.required(one_of(&COLUMN_TYPES));
    } else if !COLUMN_TYPES.contains(&value_type.text()) {
        value_type.invalid(one_of(&COLUMN_TYPES));
    }
    if !format.is_zero() && !COLUMN_FORMATS.contains(&format.text()) {
        format.invalid(one_of(&COLUMN_FORMATS));
    }
    validate_path(column.get("JSONPath").showing(&column.value["jsonPath"]));
}

fn validate_selectable_fields(fields: Field, schema: &Value) {
    if schema.is_null() && !fields.is_zero() {
        return fields.invalid_value("", "may only be set when `version.schema` is included");
    }
    let mut seen = BTreeSet::new();
    for path in fields.each().map(|field| field.get("jsonPath")).filter(|path| path.must_be_set()) {
        let target = path.text().strip_prefix('.').and_then(|steps| {
            steps.split('.').try_fold(schema, |it, name| it["properties"].get(name).or(it.get("additionalProperties")))
        });
        let Some(target) = target else {
            path.invalid("is an invalid path: does not refer to a valid field");
            continue;
        };
        if path.text().split('.').nth(1) == Some("metadata") {
            path.invalid("must not point to fields in metadata");
        }
        if !matches!(target["type"].text(), "string" | "boolean" | "integer") {
            path.invalid("must point to a field of type string, boolean or integer. Enum string fields and strings with formats are allowed.");
        }
        if !seen.insert(path.text()) {
            path.duplicate();
        }
    }
    if seen.len() > MAX_SELECTABLE_FIELDS {
        fields.too_many(MAX_SELECTABLE_FIELDS);
    }
}
