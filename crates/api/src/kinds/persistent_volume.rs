//! PersistentVolume: defaults, validation and columns.

use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::{Resource, names};
use serde_json::Value;

use super::storage::{self, Source, claim_spec, drivers, paths};
use super::{cells, node_selector, pod, resource_list};
use crate::kind::{self, Column, Kind, Rules, Subresource};
use crate::validation::{Field, Findings};

/// In the order that upstream looks for them, which decides the one that it checks.
const SOURCES: &[Source] = &[
    Source::new("hostPath", drivers::host_path),
    Source::new("gcePersistentDisk", drivers::gce_disk).checked_as("persistentDisk"),
    Source::new("awsElasticBlockStore", drivers::aws_disk),
    Source::new("glusterfs", drivers::glusterfs),
    Source::new("flocker", drivers::flocker),
    Source::new("nfs", drivers::nfs),
    Source::new("rbd", drivers::rbd),
    Source::new("quobyte", drivers::quobyte),
    Source::new("cephfs", drivers::cephfs).refused_as("cephFS"),
    Source::new("iscsi", iscsi),
    Source::new("cinder", |source| with_secret_namespace(source, drivers::cinder)),
    Source::new("fc", drivers::fibre_channel),
    Source::new("flexVolume", drivers::flex),
    Source::new("azureFile", drivers::azure_file),
    Source::new("vsphereVolume", drivers::vsphere),
    Source::new("photonPersistentDisk", drivers::photon),
    Source::new("portworxVolume", drivers::portworx),
    Source::new("azureDisk", drivers::azure_disk),
    Source::new("scaleIO", drivers::scale_io),
    Source::new("local", local),
    Source::new("storageos", |source| with_secret_namespace(source, drivers::storage_os)),
    Source::new("csi", csi),
];

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["pv".into()],
        subresources: vec![Subresource::Status],
        returns_deleted: true,
        ..Kind::cluster_scoped("v1", "PersistentVolume", Resource::PERSISTENT_VOLUMES, PersistentVolume)
    }
}

struct PersistentVolume;

impl Rules for PersistentVolume {
    fn set_defaults(&self, volume: &mut Value) {
        volume.at("status").set_default("phase", "Pending");
        let spec = volume.at("spec");
        spec.set_default("persistentVolumeReclaimPolicy", "Retain");
        spec.set_absent("volumeMode", "Filesystem");
        spec.get_mut("capacity").into_iter().for_each(resource_list::round);
        pod::defaults::storage_source(spec);
    }

    fn prepare_create(&self, volume: &mut Value, now: Timestamp) {
        volume.at("status").set("phase", "Pending");
        volume.at("status").set("lastPhaseTransitionTime", time::format(now));
    }

    fn date_status(&self, status: &mut Value, old: &Value, now: Timestamp) {
        const CHANGED: &str = "lastPhaseTransitionTime";
        if status["phase"] == old["phase"] {
            status.set_absent(CHANGED, old[CHANGED].clone());
        } else if status[CHANGED].is_null() || status[CHANGED] == old[CHANGED] {
            status.set(CHANGED, time::format(now));
        }
    }

    fn validate(&self, volume: Field) {
        let spec = volume.get("spec");
        spec.must_have(&["accessModes", "capacity"]);
        claim_spec::validate_access_modes(spec.get("accessModes"));
        let capacity = spec.get("capacity");
        if !capacity.members().map(|(name, _)| name).eq(["storage"]) {
            capacity.not_supported(&["storage"]);
        }
        capacity.entries().for_each(|(_, size)| claim_spec::validate_size(size));
        let reclaim_policy = spec.get("persistentVolumeReclaimPolicy");
        reclaim_policy.must_be_one_of(&["Delete", "Recycle", "Retain"]);
        match spec.get("nodeAffinity") {
            affinity if affinity.is_null() => {}
            affinity if affinity.is_zero() => {
                affinity.get("required").required("must specify required node constraints")
            }
            affinity => node_selector::validate(affinity.get("required")),
        }
        if storage::validate_one_of(spec, SOURCES) == Some("local") && spec["nodeAffinity"].is_null() {
            spec.get("nodeAffinity").required("Local volume requires node affinity");
        }
        if !drivers::iscsi_interface_fits(&spec["iscsi"], volume["metadata"]["name"].text()) {
            spec.get("iscsi").get("targetPortal").invalid(drivers::ISCSI_INTERFACE_TOO_LONG);
        }
        let is_root = |path: &str| path.starts_with('/') && path.split('/').all(|step| matches!(step, "" | "." | ".."));
        if reclaim_policy.text() == "Recycle" && is_root(spec["hostPath"]["path"].text()) {
            reclaim_policy.forbidden("may not be 'recycle' for a hostPath mount of '/'");
        }
        spec.optional("storageClassName").into_iter().for_each(|class| class.must_pass(names::dns_subdomain));
        claim_spec::validate_volume_mode(spec);
        if let Some(class) = spec.optional("volumeAttributesClassName") {
            if class.is_zero() {
                class.required("an empty string is disallowed")
            } else {
                class.must_pass(names::dns_subdomain)
            }
            if spec["csi"].is_null() {
                spec.get("csi").required("has to be specified when using volumeAttributesClassName");
            }
        }
    }

    fn validate_update(&self, volume: Field, old: &Value) {
        self.validate(volume);
        let (spec, old) = (volume.get("spec"), &old["spec"]);
        let mut new = spec.value.clone();
        if let Some(csi) = new.get_mut("csi").filter(|_| old["csi"]["controllerExpandSecretRef"].is_null()) {
            csi.remove("controllerExpandSecretRef");
        }
        if SOURCES.iter().any(|source| new[source.member] != old[source.member]) {
            spec.get("persistentvolumesource").forbidden("spec.persistentvolumesource is immutable after creation");
        }
        // Upstream blames these two without the step `spec`.
        let unprefixed = volume.showing(spec.value);
        unprefixed.get("volumeMode").must_equal(&old["volumeMode"]);
        if !old["nodeAffinity"].is_null() && !is_same_but_for_beta_labels(&spec["nodeAffinity"], &old["nodeAffinity"]) {
            unprefixed.get("nodeAffinity").invalid("field is immutable, except for updating from beta label to GA");
        }
        if spec["volumeAttributesClassName"].is_null() && !old["volumeAttributesClassName"].is_null() {
            spec.get("volumeAttributesClassName").forbidden("update from non-nil value to nil is forbidden");
        }
    }

    fn warnings(&self, volume: &Value, _old: Option<&Value>) -> Vec<String> {
        Findings::warnings(volume, |volume| {
            let spec = volume.get("spec");
            storage::warn_of_class_annotation(volume);
            if spec["persistentVolumeReclaimPolicy"] == "Recycle" {
                spec.get("persistentVolumeReclaimPolicy").warn(
                    "The Recycle reclaim policy is deprecated. Instead, the recommended approach is to use dynamic provisioning.",
                );
            }
            spec.get("nodeAffinity").get("required").get("nodeSelectorTerms").each().for_each(node_selector::warn);
            storage::warn_of_retired_drivers(spec);
        })
    }

    fn columns(&self) -> Vec<Column> {
        let own = [
            "Capacity",
            "Access Modes",
            "Reclaim Policy",
            "Status",
            "Claim",
            "StorageClass",
            "VolumeAttributesClass",
            "Reason",
        ];
        let last = [Column::AGE, Column::text("VolumeMode").wide()];
        [Column::NAME].into_iter().chain(own.map(Column::text)).chain(last).collect()
    }

    fn cells(&self, volume: &Value, now: Timestamp) -> Vec<Value> {
        let spec = &volume["spec"];
        let claim = spec.get("claimRef").map(|claim| format!("{}/{}", claim["namespace"].text(), claim["name"].text()));
        vec![
            cells::name(volume),
            spec["capacity"]["storage"].clone(),
            storage::access_modes_cell(&spec["accessModes"]),
            spec["persistentVolumeReclaimPolicy"].clone(),
            storage::phase_cell(volume),
            claim.unwrap_or_default().into(),
            storage::class_of(volume).unwrap_or_default().into(),
            cells::text_or(&spec["volumeAttributesClassName"], "<unset>"),
            volume["status"]["reason"].text().into(),
            kind::age(volume, now),
            spec["volumeMode"].clone(),
        ]
    }
}

/// The spec of a volume that was migrated to CSI from a pod, and has no object of its own.
pub fn validate_inline(spec: Field) {
    const CONTEXT: &str = "in the context of inline volumes";
    for field in
        ["claimRef", "capacity", "nodeAffinity", "storageClassName"].into_iter().filter_map(|it| spec.optional(it))
    {
        field.forbidden(format_args!("may not be specified {CONTEXT}"));
    }
    if spec["csi"].is_null() {
        spec.get("csi").required(format_args!("has to be specified {CONTEXT}"));
    }
    spec.must_have(&["accessModes"]);
    claim_spec::validate_access_modes(spec.get("accessModes"));
    if let Some(policy) = spec.optional("persistentVolumeReclaimPolicy").filter(|policy| policy.text() != "Retain") {
        policy.forbidden(format_args!("may only be Retain {CONTEXT}"));
    }
    if let Some(mode) = spec.optional("volumeMode").filter(|mode| mode.text() != "Filesystem") {
        mode.forbidden(format_args!("may not specify volumeMode other than Filesystem {CONTEXT}"));
    }
    storage::validate_one_of(spec, SOURCES);
}

fn is_same_but_for_beta_labels(affinity: &Value, old: &Value) -> bool {
    let mut old = old.clone();
    let terms = old.at("required").items_at("nodeSelectorTerms").iter_mut();
    for (old_term, term) in terms.zip(affinity["required"]["nodeSelectorTerms"].items()) {
        for (old, new) in old_term.items_at("matchExpressions").iter_mut().zip(term["matchExpressions"].items()) {
            // Upstream takes the empty key for the successor of a label that has none.
            if node_selector::successor(old["key"].text()).map_or("", |(label, _)| label) == new["key"].text() {
                old.set("key", new["key"].clone());
            }
        }
    }
    *affinity == old
}

fn with_secret_namespace(source: Field, rules: fn(Field)) {
    rules(source);
    source.optional("secretRef").into_iter().for_each(|secret| secret.must_have(&["namespace"]));
}

fn iscsi(source: Field) {
    drivers::iscsi(source);
    source.optional("secretRef").into_iter().for_each(|secret| secret.must_have(&["name"]));
}

fn local(source: Field) {
    source.must_have(&["path"]);
    paths::must_not_step_back(source.get("path"));
}

fn csi(source: Field) {
    drivers::csi_driver_name(source.get("driver"));
    source.must_have(&["volumeHandle"]);
    let secrets =
        ["controllerPublishSecretRef", "controllerExpandSecretRef", "nodePublishSecretRef", "nodeExpandSecretRef"];
    for secret in secrets.into_iter().filter_map(|member| source.optional(member)) {
        secret.get("name").must_be_set_and_pass(names::dns_subdomain);
        secret.get("namespace").must_be_set_and_pass(names::dns_label);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    fn created(source: &str) -> Trial {
        let modes = ["ReadWriteMany", "ReadWriteOnce"];
        Trial::create(
            kind(),
            json!({"spec": {"capacity": {"storage": "1Gi"}, "accessModes": modes, source: {"path": "/mnt"}}}),
        )
    }

    #[test]
    fn a_local_volume_says_where_it_is() {
        assert_eq!(created("local").blamed, ["spec.nodeAffinity Required"]);
    }

    #[test]
    fn the_source_is_fixed() {
        assert_eq!(created("hostPath").cell("Access Modes"), "RWO,RWX");
        let moved = created("hostPath").update(|volume| volume["spec"]["hostPath"].set("path", "/other"));
        assert_eq!(moved.blamed, ["spec.persistentvolumesource Forbidden"]);
    }

    #[test]
    fn a_change_of_phase_is_dated() {
        let (old, now) = (created("hostPath").object, time::after_seconds(Timestamp::UNIX_EPOCH, 5));
        for (phase, date) in [("Pending", "1970-01-01T00:00:00Z"), ("Bound", "1970-01-01T00:00:05Z")] {
            let mut status = json!({"phase": phase});
            PersistentVolume.date_status(&mut status, &old["status"], now);
            assert_eq!(status["lastPhaseTransitionTime"], date);
        }
    }
}
