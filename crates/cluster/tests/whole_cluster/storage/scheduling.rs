//! How volumes constrain scheduling and scaling.

use coracle_cluster::faults::Fault;

use super::*;
use crate::failures::inject;

#[tokio::test]
async fn a_pod_whose_volume_is_in_an_empty_zone_makes_that_zones_group_grow() {
    let zones = "[{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [c]}]}]";
    let class =
        storage("StorageClass", "far", "", &format!("provisioner: disk.coracle.dev, allowedTopologies: {zones}"));
    let groups = [("a", 1), ("b", 0), ("c", 0)]
        .map(|(zone, size)| group(zone, &format!("minSize: {size}, maxSize: 3, zones: [{zone}]")));
    let site = Site::new(&groups).await;
    site.create(&[class, claim("data", "storageClassName: far"), pod("db", "data", "")]).await;
    site.assert_told("db", "FailedScheduling", "1 node(s) didn't match PersistentVolume's node affinity");
    site.advance(2 * MINUTE).await;
    assert!(site.pod("db").ready);
    let sizes: Vec<_> =
        site.all(Resource::INSTANCE_GROUPS).iter().map(|it| it.to_value()["spec"]["replicas"].int()).collect();
    assert_eq!(sizes, [1, 0, 1]);
}

#[tokio::test]
async fn a_node_takes_disks_up_to_its_limit_and_another_when_the_limit_rises() {
    let driver = storage("CSIDriver", "disk.coracle.dev", "coracle.dev/attach-limit: '1'", "spec: {}");
    let site = Site::new(&[group("g", "minSize: 1"), driver, claim("a", ""), claim("b", "")]).await;
    site.create(&[pod("first", "a", ""), pod("second", "b", ""), pod("sharer", "a", "")]).await;
    site.assert_told("second", "FailedScheduling", "1 node(s) exceed max volume count");
    assert!(site.pod("first").ready && site.pod("sharer").ready);
    let raise = |driver: &mut Value| driver.at("metadata").at("annotations").set("coracle.dev/attach-limit", "2");
    site.edit(Resource::CSI_DRIVERS, "disk.coracle.dev", raise).await;
    site.advance(5 * SECOND).await;
    assert!(site.pod("second").ready);
}

#[tokio::test]
async fn a_claim_for_one_pod_goes_to_the_next_when_its_pod_leaves_or_is_preempted() {
    let exclusive = claim("data", "").replace("ReadWriteOnce", "ReadWriteOncePod");
    let site = Site::new(&[exclusive, pod("first", "data", "")]).await;
    site.create(&[pod("second", "data", "")]).await;
    site.assert_told("second", "FailedScheduling", "ReadWriteOncePod access mode already in-use");
    site.delete(Resource::PODS, "first").await;
    assert!(site.pod("second").ready);
    site.create(&[pod("urgent", "data", "priorityClassName: system-cluster-critical")]).await;
    site.assert_told("second", "Preempted", "");
    assert!(site.pod("urgent").ready);
}

#[tokio::test]
async fn a_pod_waits_for_an_outside_provisioner_for_ten_minutes_at_a_time() {
    let class =
        storage("StorageClass", "nfs", "", "provisioner: nfs.example.com, volumeBindingMode: WaitForFirstConsumer");
    let site = Site::new(&[class, claim("data", "storageClassName: nfs"), pod("db", "data", "")]).await;
    site.assert_told("data", "ExternalProvisioning", "'nfs.example.com'");
    assert!(site.all(VOLUMES).is_empty() && site.pod("db").node_name.is_empty());
    site.advance(10 * MINUTE).await;
    site.assert_told("db", "FailedScheduling", "binding volumes: context deadline exceeded");
}

async fn stateful_set() -> (Site, Typed<PodState>) {
    let template = "{metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db, volumeMounts: [{name: data, mountPath: /data}]}]}}";
    let spec = format!(
        "{{selector: {{matchLabels: {{app: db}}}}, template: {template}, volumeClaimTemplates: [{}]}}",
        claim("data", "")
    );
    let set = format!("{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db}}, spec: {spec}}}");
    let site = Site::new(&[group("g", "minSize: 3, zones: [a]"), set]).await;
    let before = site.pod("db-0");
    assert!(before.ready);
    (site, before)
}

#[tokio::test]
async fn a_stateful_sets_pod_on_a_killed_node_comes_back_with_its_disk_after_the_forced_detach() {
    let (site, before) = stateful_set().await;
    let disk = site.all(VOLUMES).remove(0);
    inject(&site.0, Fault::Kill, std::slice::from_ref(&before.node_name)).await;
    for _ in 0..200 {
        if site.pod("db-0").meta().uid == before.meta().uid {
            site.advance(10 * SECOND).await;
        }
    }
    site.advance(5 * MINUTE).await;
    site.assert_told("db-0", "FailedAttachVolume", "Volume is already exclusively attached to one node");
    assert!(!site.pod("db-0").ready);
    site.advance(MINUTE + 10 * SECOND).await;
    assert!(site.pod("db-0").ready && site.pod("db-0").node_name != before.node_name);
    assert_eq!(site.all(VOLUMES).iter().map(|it| &it.meta.uid).collect::<Vec<_>>(), [&disk.meta.uid]);
}

#[tokio::test]
async fn the_out_of_service_taint_frees_a_disk_at_once() {
    let (site, before) = stateful_set().await;
    inject(&site.0, Fault::Partition, std::slice::from_ref(&before.node_name)).await;
    site.advance(MINUTE).await;
    let taint = json!({"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"});
    site.edit(Resource::NODES, &before.node_name, |node| node.at("spec").push_to("taints", taint.clone())).await;
    site.advance(MINUTE).await;
    assert!(site.pod("db-0").ready && site.pod("db-0").node_name != before.node_name);
}

#[tokio::test]
async fn nodes_that_are_yet_to_come_have_their_drivers_limit() {
    let driver = storage("CSIDriver", "disk.coracle.dev", "coracle.dev/attach-limit: '1'", "spec: {}");
    let site = Site::new(&[group("g", "minSize: 0, maxSize: 6"), driver]).await;
    site.create(&["a", "b", "c"].map(|name| [claim(name, ""), pod(name, name, "")]).concat()).await;
    site.advance(MINUTE).await;
    site.assert_told("a", "TriggeredScaleUp", "0->3");
    assert_eq!(std::collections::BTreeSet::from(["a", "b", "c"].map(|it| site.pod(it).node_name.clone())).len(), 3);
}
