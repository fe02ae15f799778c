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
    let status = &workers(&rig).status;
    assert_eq!((status.observed_generation, status.replicas, status.ready_replicas), (3, 3, 3));
    assert!(status.conditions[0].is_true());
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
    rig.advance(31).await;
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
async fn a_deleted_instance_or_node_is_replaced() {
    let rig = fleet("{minSize: 2}").await;
    for (node, resource) in nodes(&rig).iter().zip([Resource::INSTANCES, Resource::NODES]) {
        rig.client.delete(&rig.object(resource, node.name())).await.unwrap();
        rig.world.settle().await;
        assert!(rig.cache.object(node.key()).is_none() && nodes(&rig).len() == 2);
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
    start(&rig);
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

/// The reason of the group's condition.
fn state(rig: &Rig) -> Text {
    workers(rig).status.conditions[0].reason.clone()
}

#[tokio::test]
async fn a_group_says_which_fault_holds_it_up_and_recovers_with_it() {
    let rig = fleet("{minSize: 2, faults: {noCapacity: true}}").await;
    assert_eq!((state(&rig), workers(&rig).status.replicas), ("NoCapacity".into(), 0));
    change_workers(&rig, "faults", json!({"neverRegister": true})).await;
    rig.advance(3600).await;
    assert_eq!((state(&rig), workers(&rig).status.replicas, nodes(&rig).len()), ("Booting".into(), 2, 0));
    change_workers(&rig, "faults", Value::Null).await;
    assert_eq!((state(&rig), nodes(&rig).len()), ("Ready".into(), 2));
}

#[tokio::test]
async fn a_roll_keeps_to_its_pace_and_its_zones() {
    for (pace, most, fewest) in
        [("{}", 5, 4), ("{maxSurge: 50%}", 6, 4), ("{maxSurge: 0}", 4, 3), ("{maxUnavailable: 2}", 5, 2)]
    {
        let spec =
            format!("{{minSize: 4, zones: [a, b], zoneSizes: {{a: 1, b: 3}}, bootTime: 10s, rollingUpdate: {pace}}}");
        let rig = fleet(&spec).await;
        rig.advance(10).await;
        change_workers(&rig, "machineType", "m5.large".into()).await;
        let (mut instances, mut ready) = (Vec::new(), Vec::new());
        while state(&rig) != "Ready" && ready.len() < 60 {
            instances.push(workers(&rig).status.replicas);
            ready.push(workers(&rig).status.ready_replicas);
            rig.advance(1).await;
        }
        assert_eq!((instances.into_iter().max(), ready.into_iter().min()), (Some(most), Some(fewest)), "{pace}");
        assert_eq!(node_labels(&rig, "node.kubernetes.io/instance-type"), ["m5.large"; 4]);
        assert_eq!(node_labels(&rig, ZONE), ["a", "b", "b", "b"]);
    }
}

#[tokio::test]
async fn a_template_whose_machines_never_register_costs_no_node() {
    let rig = fleet("{minSize: 2}").await;
    change_workers(&rig, "faults", json!({"neverRegister": true})).await;
    change_workers(&rig, "nodeLabels", json!({"image": "new"})).await;
    rig.advance(3600).await;
    assert_eq!((state(&rig), workers(&rig).status.ready_replicas), ("Rolling".into(), 2));
    change_workers(&rig, "nodeLabels", Value::Null).await;
    assert_eq!((state(&rig), workers(&rig).status.replicas), ("Ready".into(), 2));
}

#[tokio::test]
async fn a_local_group_that_cannot_run_says_what_is_missing_however_small_it_is() {
    for size in [0, 2] {
        let rig = fleet(&format!("{{provider: local, minSize: {size}, maxSize: 2}}")).await;
        let (group, lack) = (workers(&rig), "this machine has no containers");
        let condition = &group.status.conditions[0];
        assert_eq!([&condition.reason, &condition.message], ["ProviderUnavailable", lack]);
        assert_eq!(rig.events(&group.object), [format!("FailedCreate: Error creating: {lack}")]);
        assert_eq!(group.status.replicas, 0);
    }
}

#[tokio::test]
async fn the_local_runtime_starts_with_the_first_local_group_and_its_nodes_join_the_others() {
    let rig = Rig::new(1).await;
    let local = async { Ok(Arc::new(coracle_node::Simulated::default()) as Arc<_>) }.boxed().shared();
    crate::start(&rig, local.clone(), Default::default());
    for (provider, has_started) in [("simulated", false), ("local", true)] {
        let (metadata, spec) = (json!({"name": provider}), json!({"provider": provider, "minSize": 1, "maxSize": 1}));
        let group =
            json!({"apiVersion": "coracle.dev/v1alpha1", "kind": "InstanceGroup", "metadata": metadata, "spec": spec});
        rig.create(&group.to_string()).await;
        assert_eq!(local.peek().is_some(), has_started);
    }
    let providers = nodes(&rig).into_iter().map(|node| node.spec.provider_id.split(':').next().unwrap().to_owned());
    assert_eq!(Vec::from_iter(providers), ["local", "simulated"]);
}
