//! What nodes say of their CSI drivers.

use super::storage::{CREATING, mounting, unbound};
use super::*;

const UNKNOWN: &str = "driver name ebs not found in the list of registered CSI drivers";

fn refused(cluster: Cluster, node: &str, driver: &str) -> Cluster {
    let said = format!("CSI driver \"{driver}\" did not register: {driver} has no socket on {node}");
    cluster.event(&format!("Node/{node}"), "FailedDriverRegistration", &said)
}

fn driverless() -> Cluster {
    mounting().add("CSINode/n1", "spec: {drivers: []}")
}

#[test]
fn a_failed_registration_is_the_cause_for_that_driver_and_node() {
    let all = |cluster| refused(refused(refused(cluster, "n1", "ebs"), "n1", "nfs"), "n2", "ebs");
    let said = "did not register on node n1: ebs has no socket on n1";
    for cluster in [driverless(), mounting().without("CSINode")] {
        all(cluster).has_only("DriverNotRegistered", &[said, "db-0: waits for its volumes"]);
    }
    let promised = "metadata: {annotations: {volume.kubernetes.io/selected-node: n1}}";
    let claim = unbound("storageClassName: ebs");
    for cluster in [claim.clone().edit("PersistentVolumeClaim/data", promised), claim.clone().without("CSINode"), claim]
    {
        all(cluster).has_only("DriverNotRegistered", &[said, "data: not bound"]);
    }
    let since_mended = mounting().add("CSINode/n1", "spec: {drivers: [{name: ebs}]}");
    all(since_mended).has_only("Unexplained", &[]);
}

#[test]
fn otherwise_the_drivers_own_pod_is_named() {
    let spec = "spec: {containers: [{name: main, image: csi-node-driver-registrar, args: [/plugins/ebs/csi.sock]}]}";
    let cluster = driverless().pod("plugin", "n1", spec);
    cluster.has_only("DriverNotRegistered", &["default/plugin runs"]);
    let broken = cluster.ailing("plugin", "Pending", "state: {waiting: {reason: ErrImagePull}}");
    only(
        broken.about("pod/db-0"),
        "DriverNotRegistered",
        &["default/plugin is not ready: container main is in ErrImagePull"],
    );
}

#[test]
fn each_step_of_mounting_gives_its_cause() {
    let steps = [
        "MountVolume.MountDevice",
        "MountVolume.SetUp",
        "MountVolume.NewMounter initialization",
        "MapVolume.SetUpDevice",
        "MapVolume.MapPodDevice",
    ];
    for step in steps {
        let failing = |cause| {
            mounting().event("Pod/db-0", "FailedMount", &format!("{step} failed for volume \"disk\" : {cause}"))
        };
        failing("rpc error: code = Internal desc = bad superblock")
            .has_only("MountFailed", &["mount volume disk on node n1", step, "with Internal: bad superblock"]);
        failing(UNKNOWN).without("CSINode").has_only("DriverNotRegistered", &["ebs has not registered on node n1"]);
    }
}

#[test]
fn an_inline_volume_needs_its_driver_too() {
    let cluster = Cluster::new().node("n1", "").deployment("web", &["n1"], "volumes: [{name: v, csi: {driver: ebs}}]");
    let cluster = cluster.ailing("web-0", "Pending", CREATING);
    refused(cluster.clone(), "n1", "ebs").has_only("DriverNotRegistered", &["ebs has no socket on n1"]);
    let said = format!("MountVolume.SetUp failed for volume \"v\" : {UNKNOWN}");
    cluster.event("Pod/web-0", "FailedMount", &said).has_only("DriverNotRegistered", &["on no node, and n1 needs it"]);
}

#[test]
fn a_driver_that_does_not_answer_is_named() {
    let said = "CSI driver ebs has taken over 10s to mount volume \"disk\"";
    mounting().event("Pod/db-0", "SlowDriver", said).has_only("SlowDriver", &["on node n1", "CSI driver ebs"]);
}

#[test]
fn a_volume_that_cannot_be_unmounted_keeps_its_pod() {
    let deleted = format!("metadata: {{deletionTimestamp: '{JUST_NOW}', deletionGracePeriodSeconds: 30}}");
    let said = "UnmountVolume.TearDown failed for volume \"disk\" : rpc error: code = Internal desc = target is busy";
    let cluster = Cluster::new().node("n1", "").pod("db", "n1", &deleted);
    cluster.is_healthy();
    cluster
        .event("Pod/db", "FailedUnmount", said)
        .has_only("UnmountFailed", &["unmount volume disk", "target is busy"]);
}
