//! Claims that are not bound, attached or mounted.

use super::*;

pub(super) const MOUNT: &str = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]";
const ASKS: &str = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}";
pub(super) const CREATING: &str = "state: {waiting: {reason: ContainerCreating}}";

/// A bound claim, whose volume is in zone `a` with node `n1`. Node `n2` is in `zone`.
pub(super) fn bound(zone: &str) -> Cluster {
    let claim = format!(
        "metadata: {{annotations: {{pv.kubernetes.io/bind-completed: 'yes'}}}}, spec: {{volumeName: disk, {ASKS}}},
        status: {{phase: Bound}}"
    );
    let volume = "metadata: {labels: {topology.kubernetes.io/zone: a}}, status: {phase: Bound},
        spec: {csi: {driver: ebs, volumeHandle: h}, accessModes: [ReadWriteOnce]}";
    Cluster::new()
        .node("n1", "topology.kubernetes.io/zone: a")
        .node("n2", &format!("topology.kubernetes.io/zone: {zone}"))
        .add("PersistentVolumeClaim/data", &claim)
        .add("PersistentVolume/disk", volume)
}

pub(super) fn mounting() -> Cluster {
    bound("a").deployment("db", &["n1"], MOUNT).ailing("db-0", "Pending", CREATING)
}

pub(super) fn unbound(spec: &str) -> Cluster {
    Cluster::new()
        .node("n1", "")
        .add("StorageClass/static", "provisioner: kubernetes.io/no-provisioner")
        .add("StorageClass/nfs", "provisioner: example.com/nfs")
        .add("StorageClass/ebs", "provisioner: ebs")
        .add("PersistentVolumeClaim/data", &format!("spec: {{{ASKS}, {spec}}}, status: {{phase: Pending}}"))
}

#[test]
fn each_way_in_which_a_claim_stays_unbound_has_its_reason() {
    let cases = [
        ("", "NoDefaultClass"),
        ("storageClassName: nsf", "NoSuchClass"),
        ("storageClassName: static", "NoMatchingVolume"),
        ("storageClassName: nfs", "ProvisionerSilent"),
        ("storageClassName: ebs", "DriverNotRegistered"),
        ("volumeName: disk", "NoSuchVolume"),
    ];
    for (spec, reason) in cases {
        unbound(spec).has_only(reason, &["default/data: not bound"]);
    }
    let failed = unbound("storageClassName: nfs").event("PersistentVolumeClaim/data", "ProvisioningFailed", "no space");
    failed.has_only("ProvisioningFailed", &["no space"]);
}

#[test]
fn a_released_volume_can_be_offered_again() {
    let volume = "spec: {storageClassName: static, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi},
        claimRef: {namespace: default, name: old, uid: x}}, status: {phase: Released}";
    let cluster = unbound("storageClassName: static").add("PersistentVolume/disk", volume);
    let finding = cluster.has_only("NoMatchingVolume", &["still names the deleted claim"]);
    assert_eq!(checked(&finding), ["Offer volume disk again, with its old data"]);
}

/// Incident 7.
#[test]
fn the_node_without_the_driver_is_named() {
    let cluster =
        mounting().add("CSINode/n1", "spec: {drivers: []}").add("CSINode/n2", "spec: {drivers: [{name: ebs}]}");
    let finding = cluster.has_only("DriverNotRegistered", &["but not on n1"]);
    assert_eq!((finding.object.to_string(), finding.field.as_str()), ("CSINode n1".into(), "spec.drivers[ebs]"));
}

#[test]
fn failures_to_attach_and_to_mount_are_quoted() {
    let attachment = |node| format!("spec: {{nodeName: {node}, source: {{persistentVolumeName: disk}}}}");
    let failed = format!("{}, status: {{attachError: {{message: throttled}}}}", attachment("n1"));
    mounting().add("VolumeAttachment/a", &failed).has_only("AttachFailed", &["throttled"]);
    mounting().event("Pod/db-0", "FailedMount", "bad superblock").has_only("MountFailed", &["bad superblock"]);
    let shared = mounting().add("VolumeAttachment/a", &attachment("n2"));
    shared.pod("backup", "n2", &format!("spec: {{{MOUNT}}}")).has_only("MultiAttach", &["pod backup uses it"]);
}

#[test]
fn a_full_node_in_the_volumes_zone_is_the_cause_and_not_the_other_zones() {
    let cluster = bound("b").deployment("hog", &["n1"], &requesting("2"));
    cluster.deployment("db", &[""], &format!("{MOUNT}, {}", requesting("1"))).has_only("NoRoom", &["On n1"]);
}

#[test]
fn a_zone_is_known_by_its_older_label() {
    let zone = |name| {
        format!(
            "metadata: {{labels: {{topology.kubernetes.io/zone: null, failure-domain.beta.kubernetes.io/zone: {name}}}}}"
        )
    };
    let cluster =
        bound("a").edit("Node/n1", &zone("a")).edit("Node/n2", &zone("a")).edit("PersistentVolume/disk", &zone("c"));
    let cluster = cluster
        .edit("Node/n1", "metadata: {labels: {agentpool: main}}")
        .edit("Node/n2", "metadata: {labels: {agentpool: main}}");
    let finding = cluster.deployment("db", &[""], MOUNT).has_only("VolumeUnreachable", &["The nodes are in a"]);
    assert_eq!(checked(&finding), ["Add 1 node to group main in zone c"]);
}
