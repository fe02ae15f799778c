//! VolumeAttachment: defaults, validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::names;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::storage::drivers::csi_driver_name;
use super::{cells, persistent_volume, pod};
use crate::kind::{Column, Kind, Rules, Subresource, age};
use crate::validation::{Field, metadata};

const ERRORS: [&str; 2] = ["attachError", "detachError"];

pub fn kind() -> Kind {
    let resource = Resource::VOLUME_ATTACHMENTS;
    Kind {
        subresources: vec![Subresource::Status],
        allows_blind_update: false,
        returns_deleted: true,
        ..Kind::cluster_scoped("storage.k8s.io/v1", "VolumeAttachment", resource, VolumeAttachment)
    }
}

struct VolumeAttachment;

impl Rules for VolumeAttachment {
    fn set_defaults(&self, attachment: &mut Value) {
        attachment.pointer_mut("/spec/source/inlineVolumeSpec").into_iter().for_each(pod::defaults::storage_source);
    }

    fn prepare_status_update(&self, attachment: &mut Value, old: &Value) {
        metadata::restore(attachment, old);
        // The gate `MutableCSINodeAllocatableCount` is off.
        for member in ERRORS {
            attachment.at("status").get_mut(member).into_iter().for_each(|error| drop(error.remove("errorCode")));
        }
    }

    fn validate(&self, attachment: Field) {
        let spec = attachment.get("spec");
        validate_spec(spec);
        csi_driver_name(spec.get("attacher"));
        spec.get("source").get("persistentVolumeName").must_pass_if_present(names::dns_subdomain);
    }

    fn validate_update(&self, attachment: Field, old: &Value) {
        validate_spec(attachment.get("spec"));
        attachment.get("spec").must_equal(&old["spec"]);
    }

    fn validate_status_update(&self, attachment: Field, _old: &Value) {
        let status = attachment.get("status");
        status.get("attachmentMetadata").entries_must_fit(256 * 1024);
        ERRORS.into_iter().for_each(|member| status.get(member).get("message").must_fit(1024));
    }

    fn columns(&self) -> Vec<Column> {
        let own = [Column { format: "name", ..Column::text("Attacher") }, Column::text("PV"), Column::text("Node")];
        [Column::NAME].into_iter().chain(own).chain([Column::boolean("Attached"), Column::AGE]).collect()
    }

    fn cells(&self, attachment: &Value, now: Timestamp) -> Vec<Value> {
        let spec = &attachment["spec"];
        vec![
            cells::name(attachment),
            spec["attacher"].clone(),
            spec["source"]["persistentVolumeName"].text().into(),
            spec["nodeName"].clone(),
            attachment["status"]["attached"].is_true().into(),
            age(attachment, now),
        ]
    }
}

fn validate_spec(spec: Field) {
    const ONE_SOURCE: &str = "must specify exactly one of inlineVolumeSpec and persistentVolumeName";
    spec.get("attacher").must_be_set();
    let source = spec.get("source");
    match (source.optional("persistentVolumeName"), source.optional("inlineVolumeSpec")) {
        (None, None) => source.required(ONE_SOURCE),
        (Some(_), Some(_)) => source.forbidden(ONE_SOURCE),
        (Some(name), None) if name.is_zero() => name.required("must specify non empty persistentVolumeName"),
        (Some(_), None) => {}
        (None, Some(inline)) => persistent_volume::validate_inline(inline),
    }
    spec.get("nodeName").must_pass(names::dns_subdomain);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn an_inline_volume_is_a_bare_csi_source() {
        let inline = json!({"accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/mnt"}, "storageClassName": "a"});
        let spec = json!({"attacher": "disk", "nodeName": "a", "source": {"inlineVolumeSpec": inline}});
        assert_eq!(
            Trial::create(kind(), json!({"spec": spec})).blamed,
            ["spec.source.inlineVolumeSpec.storageClassName Forbidden", "spec.source.inlineVolumeSpec.csi Required"]
        );
    }
}
