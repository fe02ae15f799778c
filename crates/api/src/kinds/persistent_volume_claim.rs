//! PersistentVolumeClaim: defaults, validation and columns.

use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use coracle_model::{Resource, names};
use serde_json::Value;

use super::cells;
use super::equivalence::equivalent;
use super::resource_list::{self, amount};
use super::storage::{self, CLASS_ANNOTATION, claim_spec};
use crate::kind::{self, Column, Kind, Rules, Subresource};
use crate::validation::{Field, Findings};

const RESIZE_STATES: &[&str] = &[
    "ControllerResizeInProgress",
    "ControllerResizeInfeasible",
    "NodeResizeInProgress",
    "NodeResizeInfeasible",
    "NodeResizePending",
];

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["pvc".into()],
        subresources: vec![Subresource::Status],
        returns_deleted: true,
        ..Kind::namespaced("v1", "PersistentVolumeClaim", Resource::PERSISTENT_VOLUME_CLAIMS, PersistentVolumeClaim)
    }
}

pub fn set_defaults(claim: &mut Value) {
    claim_spec::set_defaults(claim.at("spec"));
    let status = claim.at("status");
    status.set_default("phase", "Pending");
    for list in ["capacity", "allocatedResources"] {
        status.get_mut(list).into_iter().for_each(resource_list::round);
    }
}

struct PersistentVolumeClaim;

impl Rules for PersistentVolumeClaim {
    fn set_defaults(&self, claim: &mut Value) {
        set_defaults(claim);
    }

    fn prepare_create(&self, claim: &mut Value, _now: Timestamp) {
        claim.at("status").set("phase", "Pending");
        settle_data_source(claim.at("spec"), false);
    }

    fn prepare_update(&self, claim: &mut Value, old: &Value) {
        settle_data_source(claim.at("spec"), !old["spec"]["dataSource"].is_null());
    }

    fn validate(&self, claim: Field) {
        claim_spec::validate(claim.get("spec"));
    }

    fn validate_update(&self, claim: Field, old: &Value) {
        let spec = claim.get("spec");
        claim_spec::validate_change(spec, &old["spec"]);
        let annotation = claim.get("metadata").get("annotations").dotted_key(CLASS_ANNOTATION);
        let old_annotation = &old["metadata"]["annotations"][CLASS_ANNOTATION];
        let class = &spec["storageClassName"];
        let gains_class =
            old["spec"]["storageClassName"].is_null() && (old_annotation.is_null() || class == old_annotation);
        let moves_class_to_spec = gains_class && !class.is_null() && annotation.is_null();
        if annotation.text() != old_annotation.text() && !moves_class_to_spec {
            annotation.invalid("field is immutable");
        }
        let [new_part, old_part] = [spec.value, &old["spec"]].map(|spec| fixed_part(spec, old, gains_class));
        if !equivalent(&new_part, &old_part) {
            spec.forbidden("spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims");
        }
        let size = spec.get("resources").get("requests").get("storage");
        if amount(&size) < amount(&old["spec"]["resources"]["requests"]["storage"])
            && amount(&size) <= amount(&old["status"]["capacity"]["storage"])
        {
            size.forbidden("field can not be less than status.capacity");
        }
        claim.showing(spec.value).get("volumeMode").must_equal(&old["spec"]["volumeMode"]);
        let attributes = spec.get("volumeAttributesClassName");
        if attributes.is_zero()
            && *attributes != old["spec"]["volumeAttributesClassName"]
            && !old["status"]["currentVolumeAttributesClassName"].is_null()
        {
            let nothing = if attributes.is_null() { "nil" } else { "an empty string" };
            attributes.forbidden(format_args!(
                "update to {nothing} is forbidden when status.currentVolumeAttributesClassName is not nil"
            ));
        }
    }

    fn validate_status_update(&self, claim: Field, _old: &Value) {
        let status = claim.get("status");
        for (_, quantity) in status.get("capacity").entries().chain(status.get("allocatedResources").entries()) {
            if amount(&quantity).is_negative() {
                quantity.invalid_value(amount(&quantity).units(), "must be a valid resource quantity");
            }
        }
        let (allocated, states) = (status.get("allocatedResources"), status.get("allocatedResourceStatuses"));
        allocated.entries().for_each(|(name, quantity)| validate_resource_name(quantity, name));
        for (name, state) in states.entries() {
            validate_resource_name(states, name);
            states.showing(state.value).must_be_one_of(RESIZE_STATES);
        }
    }

    fn warnings(&self, claim: &Value, _old: Option<&Value>) -> Vec<String> {
        Findings::warnings(claim, |claim| {
            storage::warn_of_class_annotation(claim);
            claim_spec::warn(claim.get("spec"));
        })
    }

    fn columns(&self) -> Vec<Column> {
        let own = ["Status", "Volume", "Capacity", "Access Modes", "StorageClass", "VolumeAttributesClass"];
        let last = [Column::AGE, Column::text("VolumeMode").wide()];
        [Column::NAME].into_iter().chain(own.map(Column::text)).chain(last).collect()
    }

    fn cells(&self, claim: &Value, now: Timestamp) -> Vec<Value> {
        let (spec, status) = (&claim["spec"], &claim["status"]);
        let is_bound = !spec["volumeName"].is_null();
        vec![
            cells::name(claim),
            storage::phase_cell(claim),
            spec["volumeName"].text().into(),
            if is_bound { cells::text_or(&status["capacity"]["storage"], "0") } else { "".into() },
            if is_bound { storage::access_modes_cell(&status["accessModes"]) } else { "".into() },
            storage::class_of(claim).unwrap_or_default().into(),
            spec["volumeAttributesClassName"].as_str().unwrap_or("<unset>").into(),
            kind::age(claim, now),
            spec["volumeMode"].clone(),
        ]
    }
}

/// `dataSource` and `dataSourceRef` say the same, but the older one only ever knew of two kinds.
fn settle_data_source(spec: &mut Value, had_source: bool) {
    // A source in another namespace is behind a feature gate that is off.
    if !spec["dataSourceRef"]["namespace"].is_zero() {
        spec.remove("dataSourceRef");
    }
    let source = &spec["dataSource"];
    let is_known = matches!(
        (source["apiGroup"].text(), source["kind"].text()),
        ("", "PersistentVolumeClaim") | ("snapshot.storage.k8s.io", "VolumeSnapshot")
    );
    if !spec["dataSourceRef"].is_null() {
        let mut reference = spec["dataSourceRef"].clone();
        reference.remove("namespace");
        spec.set_absent("dataSource", reference);
    } else if is_known || had_source {
        spec.set("dataSourceRef", source.clone());
    } else {
        spec.remove("dataSource");
    }
}

/// What an update of the claim `old` may not change in a spec.
fn fixed_part(spec: &Value, old: &Value, gains_class: bool) -> Value {
    let mut spec = spec.clone();
    if old["spec"]["volumeName"].is_null() {
        spec.remove("volumeName");
    }
    if gains_class {
        spec.remove("storageClassName");
    }
    if old["status"]["phase"] == "Bound" {
        spec.remove("volumeAttributesClassName");
        spec.at("resources").at("requests").remove("storage");
    }
    spec
}

fn validate_resource_name(field: Field, name: &str) {
    if !names::qualified_name(name).is_empty() {
        field.text_must_pass(name, names::qualified_name);
    } else if resource_list::is_native(name) {
        field.showing(&name.into()).must_be_one_of(&["storage"]);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    fn created(mut spec: Value) -> Trial {
        spec.set("accessModes", json!(["ReadWriteOnce"]));
        spec.set("resources", json!({"requests": {"storage": "2Gi"}}));
        Trial::create(kind(), json!({"spec": spec}))
    }

    #[test]
    fn only_a_bound_claim_may_grow_and_none_may_shrink() {
        let resized =
            |claim: Trial, size| claim.update(|it| it["spec"]["resources"]["requests"].set("storage", size)).blamed;
        let bound = || created(json!({})).update_status(json!({"phase": "Bound", "capacity": {"storage": "2Gi"}}));
        assert_eq!(resized(created(json!({})), "3Gi"), ["spec Forbidden"]);
        assert_eq!(resized(bound(), "3Gi"), [""; 0]);
        assert_eq!(resized(bound(), "1Gi"), ["spec.resources.requests.storage Forbidden"]);
    }

    #[test]
    fn a_data_source_is_mirrored_if_known_and_dropped_if_not() {
        let source = |kind| created(json!({"dataSource": {"kind": kind, "name": "seed"}})).object["spec"].clone();
        assert_eq!(source("PersistentVolumeClaim")["dataSourceRef"]["name"], "seed");
        assert_eq!(source("Other").get("dataSource"), None);
    }
}
