//! The rules of a pod's volumes.

use coracle_model::json::Json;
use coracle_model::names;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::files;
use crate::kinds::resource_list::amount;
use crate::kinds::storage::{self, Source, claim_spec, drivers, paths};
use crate::validation::{Field, metadata};

pub type ByName<'a> = FxHashMap<&'a str, &'a Value>;

/// In the order that upstream looks for them, which decides the one that it checks.
const SOURCES: &[Source] = &[
    Source::new("emptyDir", empty_dir),
    Source::new("hostPath", drivers::host_path),
    Source::new("gitRepo", git_repo),
    Source::new("gcePersistentDisk", drivers::gce_disk).checked_as("persistentDisk"),
    Source::new("awsElasticBlockStore", drivers::aws_disk),
    Source::new("secret", |source| files::of_object(source, "secretName")),
    Source::new("nfs", drivers::nfs),
    Source::new("iscsi", drivers::iscsi),
    Source::new("glusterfs", drivers::glusterfs),
    Source::new("flocker", drivers::flocker),
    Source::new("persistentVolumeClaim", |source| source.must_have(&["claimName"])),
    Source::new("rbd", drivers::rbd),
    Source::new("cinder", drivers::cinder),
    Source::new("cephfs", drivers::cephfs).refused_as("cephFS"),
    Source::new("quobyte", drivers::quobyte),
    Source::new("downwardAPI", files::downward).refused_as("downwarAPI"),
    Source::new("fc", drivers::fibre_channel),
    Source::new("flexVolume", drivers::flex),
    Source::new("configMap", |source| files::of_object(source, "name")),
    Source::new("azureFile", drivers::azure_file),
    Source::new("vsphereVolume", drivers::vsphere),
    Source::new("photonPersistentDisk", drivers::photon),
    Source::new("portworxVolume", drivers::portworx),
    Source::new("azureDisk", drivers::azure_disk),
    Source::new("storageos", drivers::storage_os),
    Source::new("projected", files::projected),
    Source::new("scaleIO", drivers::scale_io),
    Source::new("csi", csi),
    Source::new("ephemeral", ephemeral),
];

/// Returns the volumes that passed. `pod_name` is empty for a template.
pub fn validate<'a>(volumes: Field<'a>, pod_name: &str) -> ByName<'a> {
    let claim_name = |volume: &Value| {
        (!pod_name.is_empty() && !volume["ephemeral"].is_null() && !volume["name"].is_zero())
            .then(|| format!("{pod_name}-{}", volume["name"].text()))
    };
    let own_claims: FxHashSet<_> = volumes.items().iter().filter_map(claim_name).collect();
    let mut passed = ByName::default();
    for volume in volumes.each() {
        let (errors_before, name) = (volume.error_count(), volume.get("name"));
        storage::validate_one_of(volume, SOURCES);
        if !drivers::iscsi_interface_fits(&volume["iscsi"], name.text()) {
            name.invalid(drivers::ISCSI_INTERFACE_TOO_LONG);
        }
        if let Some(claim) = claim_name(&volume) {
            for problem in names::dns_subdomain(&claim) {
                name.invalid(format_args!("PVC name {claim:?}: {problem}"));
            }
        }
        name.must_be_set_and_pass(names::dns_label);
        if passed.contains_key(name.text()) {
            name.duplicate();
        }
        if volume.error_count() == errors_before {
            passed.insert(name.text(), volume.value);
        }
        if own_claims.contains(volume["persistentVolumeClaim"]["claimName"].text()) {
            let claim = volume.get("persistentVolumeClaim").get("claimName");
            claim.invalid("must not reference a PVC that gets created for an ephemeral volume");
        }
    }
    passed
}

fn empty_dir(source: Field) {
    if amount(&source["sizeLimit"]).is_negative() {
        source.get("sizeLimit").forbidden("SizeLimit field must be a valid resource quantity");
    }
}

fn git_repo(source: Field) {
    source.must_have(&["repository"]);
    paths::must_descend(source.get("directory"));
}

fn csi(source: Field) {
    drivers::csi_driver_name(source.get("driver"));
    if let Some(secret) = source.optional("nodePublishSecretRef") {
        let name = source.get("name").showing(&secret.value["name"]);
        if name.is_zero() {
            secret.get("name").required("");
        } else {
            name.must_pass(names::dns_subdomain);
        }
    }
}

fn ephemeral(source: Field) {
    let template = source.get("volumeClaimTemplate");
    if template.is_null() {
        return template.required("");
    }
    let metadata = template.get("metadata");
    metadata::annotations(metadata.get("annotations"));
    metadata::labels(metadata.get("labels"));
    for (member, value) in metadata.value.members() {
        if !value.is_null() && member != "annotations" && member != "labels" {
            metadata.dotted_key(member).forbidden("cannot be set");
        }
    }
    claim_spec::validate(template.get("spec"));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kinds::pod::tests::blamed_in_spec;

    #[test]
    fn a_volume_has_one_source() {
        let volumes = json!([{"name": "both", "emptyDir": {}, "configMap": {}}, {"name": "neither"}]);
        assert_eq!(blamed_in_spec(json!({"volumes": volumes})), ["spec.volumes[0].configMap Forbidden"]);
    }

    #[test]
    fn the_claim_of_an_ephemeral_volume_is_not_for_others() {
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let volumes = json!([
            {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}},
            {"name": "again", "persistentVolumeClaim": {"claimName": "web-scratch"}},
        ]);
        assert_eq!(
            blamed_in_spec(json!({"volumes": volumes})),
            ["spec.volumes[1].persistentVolumeClaim.claimName Invalid"]
        );
    }
}
