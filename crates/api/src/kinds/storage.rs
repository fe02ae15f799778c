//! What the volumes of pods, persistent volumes and their claims share.

pub mod claim_spec;
pub mod drivers;
pub mod paths;

use coracle_model::json::Json;
use serde_json::Value;

use super::cells;
use crate::validation::Field;

/// What came before `spec.storageClassName`, and still overrides it.
pub const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

/// One member of the union of volume sources.
pub struct Source {
    pub member: &'static str,
    rules: fn(Field),
    /// The names by which upstream blames it, for a broken rule and for being one too many.
    checked_as: &'static str,
    refused_as: &'static str,
}

impl Source {
    pub const fn new(member: &'static str, rules: fn(Field)) -> Self {
        Self { member, rules, checked_as: member, refused_as: member }
    }

    pub const fn checked_as(self, checked_as: &'static str) -> Self {
        Self { checked_as, ..self }
    }

    pub const fn refused_as(self, refused_as: &'static str) -> Self {
        Self { refused_as, ..self }
    }
}

/// Checks the first of `sources` that the volume has, which it returns, and refuses the others.
pub fn validate_one_of(volume: Field, sources: &[Source]) -> Option<&'static str> {
    let mut present = sources.iter().filter(|source| !volume[source.member].is_null());
    let Some(first) = present.next() else {
        volume.required("must specify a volume type");
        return None;
    };
    (first.rules)(volume.get(first.checked_as).showing(&volume.value[first.member]));
    present.for_each(|extra| volume.get(extra.refused_as).forbidden("may not specify more than 1 volume type"));
    Some(first.member)
}

pub fn warn_of_retired_drivers(volume: Field) {
    for (member, advice) in [
        ("cephfs", "deprecated in v1.28, non-functional in v1.31+"),
        ("flocker", "deprecated in v1.22, non-functional in v1.25+"),
        ("glusterfs", "deprecated in v1.25, non-functional in v1.26+"),
        ("photonPersistentDisk", "deprecated in v1.11, non-functional in v1.16+"),
        ("quobyte", "deprecated in v1.22, non-functional in v1.25+"),
        ("rbd", "deprecated in v1.28, non-functional in v1.31+"),
        ("scaleIO", "deprecated in v1.16, non-functional in v1.22+"),
    ] {
        volume.optional(member).into_iter().for_each(|source| source.warn(advice));
    }
    if !volume["storageos"].is_null() {
        volume.get("storageOS").warn("deprecated in v1.22, non-functional in v1.25+");
    }
}

pub fn warn_of_class_annotation(object: Field) {
    let annotation = object.get("metadata").get("annotations").key(CLASS_ANNOTATION);
    if !annotation.is_null() {
        annotation.warn(r#"deprecated since v1.8; use "storageClassName" attribute instead"#);
    }
}

/// The storage class that a volume or a claim names, which may be the empty one.
pub fn class_of(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][CLASS_ANNOTATION].as_str().or(object["spec"]["storageClassName"].as_str())
}

pub fn phase_cell(object: &Value) -> Value {
    if object["metadata"]["deletionTimestamp"].is_null() {
        object["status"]["phase"].clone()
    } else {
        "Terminating".into()
    }
}

pub fn access_modes_cell(modes: &Value) -> Value {
    let known =
        [("ReadWriteOnce", "RWO"), ("ReadOnlyMany", "ROX"), ("ReadWriteMany", "RWX"), ("ReadWriteOncePod", "RWOP")];
    let given = known.into_iter().filter(|(name, _)| modes.items().iter().any(|mode| mode == name));
    cells::joined_or(given.map(|(_, short)| short), "")
}

/// The VolumeAttributesClasses that a claim or a volume asks for, has, or is moving to.
pub fn attribute_classes_of(object: &Value) -> impl Iterator<Item = &str> {
    let names = [
        &object["spec"]["volumeAttributesClassName"],
        &object["status"]["currentVolumeAttributesClassName"],
        &object["status"]["modifyVolumeStatus"]["targetVolumeAttributesClassName"],
    ];
    names.into_iter().map(Json::text).filter(|name| !name.is_empty())
}
