//! Groups, their instances and their nodes.

use coracle_api::{DeleteOptions, Propagation};
use coracle_model::fleet::{Instance, InstancePhase};

use super::*;

const ZONE: &str = "topology.kubernetes.io/zone";

#[tokio::test]
async fn zones_stay_in_balance_as_a_group_grows_and_shrinks() {
    let rig = fleet("{minSize: 0, maxSize: 9, replicas: 4, zones: [a, b, c]}").await;
    assert_eq!(node_labels(&rig, ZONE), ["a", "a", "b", "c"]);
    change_workers(&rig, "replicas", 8.into()).await;
    assert_eq!(node_labels(&rig, ZONE), ["a", "a", "a", "b", "b", "b", "c", "c"]);
    change_workers(&rig, "maxSize", 3.into()).await;
    assert_eq!(node_labels(&rig, ZONE), ["a", "b", "c"]);
    assert_eq!(json!(workers(&rig).status), json!({"observedGeneration": 3, "replicas": 3, "readyReplicas": 3}));
}

#[tokio::test]
async fn a_cordoned_node_goes_first_and_then_the_emptiest() {
    let rig = fleet("{minSize: 0, maxSize: 4, replicas: 4}").await;
    let before = nodes(&rig);
    for index in [0, 2] {
        create_pod(&rig, &format!("web-{index}"), "1", before[index].name()).await;
    }
    rig.client.edit(&before[0].object, |node| node.at("spec").set("unschedulable", true)).await.unwrap();
    change_workers(&rig, "replicas", 1.into()).await;
    assert_eq!(node_labels(&rig, "kubernetes.io/hostname"), [before[2].name().clone()]);
    assert_eq!(Vec::from_iter(rig.cache.objects(Resource::PODS, "").iter().map(|pod| pod.name())), ["web-2"]);
}

#[tokio::test]
async fn a_node_registers_after_the_boot_time() {
    let rig = fleet("{bootTime: 90s}").await;
    let state = || (rig.cache.list::<Instance>("")[0].status.phase, workers(&rig).status.ready_replicas);
    rig.advance(89).await;
    assert_eq!(state(), (InstancePhase::Booting, 0));
    rig.advance(1).await;
    assert_eq!(state(), (InstancePhase::Running, 1));
}

#[tokio::test]
async fn a_deleted_instance_or_node_is_replaced_from_the_current_template() {
    let rig = fleet("{minSize: 2}").await;
    let before = nodes(&rig);
    change_workers(&rig, "machineType", "m5.large".into()).await;
    let replacements = [(Resource::INSTANCES, ["m5.large", "t3.medium"]), (Resource::NODES, ["m5.large", "m5.large"])];
    for (node, (resource, types)) in before.iter().zip(replacements) {
        rig.client.delete(&rig.object(resource, node.name())).await.unwrap();
        rig.world.settle().await;
        assert_eq!(node_labels(&rig, "node.kubernetes.io/instance-type"), types);
        assert!(rig.cache.object(node.key()).is_none());
    }
    assert_eq!(rig.cache.objects(Resource::INSTANCES, "").len(), 2);
}

#[tokio::test]
async fn a_deleted_group_leaves_nothing_of_its_own() {
    let rig = fleet("{role: ControlPlane, minSize: 2}").await;
    rig.create("{apiVersion: v1, kind: Node, metadata: {name: other, labels: {coracle.dev/instance-group: workers}}}")
        .await;
    rig.client.delete(&workers(&rig).object).await.unwrap();
    rig.advance(20).await;
    let count = |resource| rig.cache.objects(resource, "").len();
    assert_eq!([Resource::INSTANCES, Resource::PODS, Resource::LEASES, Resource::NODES].map(count), [0, 0, 0, 1]);
}

#[tokio::test]
async fn a_fleet_that_starts_on_a_settled_cluster_writes_nothing() {
    let rig = fleet("{role: ControlPlane, minSize: 2, bootTime: 5s}").await;
    rig.advance(15).await;
    let mut changes = rig.cache.subscribe(&[]);
    while changes.try_recv().is_ok() {}
    crate::start(&rig);
    rig.world.settle().await;
    assert!(changes.is_empty(), "{:?}", changes.try_recv());
}

#[tokio::test]
async fn a_group_that_is_deleted_to_orphan_its_instances_keeps_them() {
    let rig = fleet("{minSize: 2}").await;
    let orphan = DeleteOptions { propagation_policy: Some(Propagation::Orphan), ..DeleteOptions::default() };
    rig.client.delete_with(&workers(&rig).object, orphan).await.unwrap();
    rig.advance(20).await;
    assert_eq!(nodes(&rig).len(), 2);
}
