//! The spec of a persistent volume claim, in a claim or in a template for one.

use coracle_model::json::Json;
use coracle_model::names;
use serde_json::Value;

use crate::kinds::resource_list::{self, amount};
use crate::validation::{Field, metadata};

const ACCESS_MODES: &[&str] = &["ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"];

pub fn set_defaults(spec: &mut Value) {
    spec.set_absent("volumeMode", "Filesystem");
    resource_list::round_requirements(spec.at("resources"));
}

pub fn validate(spec: Field) {
    validate_change(spec, &Value::Null);
}

/// `old` is null for a new claim.
pub fn validate_change(spec: Field, old: &Value) {
    if spec["accessModes"].is_zero() {
        spec.get("accessModes").required("at least 1 access mode is required");
    }
    metadata::label_selector(spec.get("selector"));
    validate_access_modes(spec.get("accessModes"));
    let size = spec.get("resources").key("storage").showing(&spec.value["resources"]["requests"]["storage"]);
    if size.must_be_set() {
        validate_size(size);
    }
    for class in [spec.get("storageClassName"), spec.get("volumeAttributesClassName")] {
        if !class.is_zero() {
            class.must_pass(names::dns_subdomain);
        }
    }
    validate_volume_mode(spec);
    data_sources(spec, old);
}

pub fn validate_access_modes(list: Field) {
    let modes = list.value.items();
    modes.iter().for_each(|mode| list.showing(mode).must_be_one_of(ACCESS_MODES));
    let is_other = |mode: &Value| mode != "ReadWriteOncePod" && ACCESS_MODES.contains(&mode.text());
    if modes.iter().any(|mode| mode == "ReadWriteOncePod") && modes.iter().any(is_other) {
        list.forbidden("may not use ReadWriteOncePod with other access modes");
    }
}

pub fn validate_size(size: Field) {
    if amount(&size).nanos() <= 0 {
        size.invalid("must be greater than zero");
    }
}

pub fn validate_volume_mode(spec: Field) {
    spec.optional("volumeMode").into_iter().for_each(|mode| mode.must_be_one_of(&["Block", "Filesystem"]));
}

fn data_sources(spec: Field, old: &Value) {
    let had_group = !old["dataSource"]["apiGroup"].is_null() || !old["dataSourceRef"]["apiGroup"].is_null();
    let sources = ["dataSource", "dataSourceRef"].map(|member| spec.optional(member));
    for source in sources.into_iter().flatten() {
        source.must_have(&["name", "kind"]);
        if !source["apiGroup"].is_zero() && !had_group {
            source.get("apiGroup").must_pass(names::dns_subdomain);
        } else if source["apiGroup"].is_zero() && source["kind"] != "PersistentVolumeClaim" {
            let detail = "must be 'PersistentVolumeClaim' when referencing the default apiGroup";
            source.invalid_value(source["kind"].text(), detail);
        }
    }
    let [source, Some(reference)] = sources else { return };
    if !reference["namespace"].is_zero() {
        reference.get("namespace").must_pass(names::dns_label);
        if source.is_some() {
            spec.invalid_value("dataSource", "may not be specified when dataSourceRef.namespace is specified");
        }
    } else if source.is_some_and(|source| ["apiGroup", "kind", "name"].iter().any(|it| source[it] != reference[it])) {
        spec.invalid_value("dataSource", "must match dataSourceRef");
    }
}

pub fn warn(spec: Field) {
    for side in ["requests", "limits"] {
        resource_list::warn_of_fractional_bytes(spec.get("resources").get(side), "storage");
    }
}
