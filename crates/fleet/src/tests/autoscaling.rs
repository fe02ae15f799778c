//! Scale-up, from an unschedulable pod to its node.

use coracle_api::Reason;
use coracle_model::views::PodState;

use super::*;

/// A pod that the scheduler has refused.
async fn refused(rig: &Rig, name: &str, cpu: &str) -> Arc<Object> {
    let pod = create_pod(rig, name, cpu, "").await;
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    rig.client.edit_status(&pod, |pod| pod.at("status").push_to("conditions", condition.clone())).await.unwrap()
}

#[tokio::test]
async fn four_large_replicas_end_on_exactly_four_nodes() {
    let rig = fleet("{machineType: t3.medium, minSize: 1, maxSize: 6}").await;
    coracle_scheduler::start(&rig);
    for index in 0..4 {
        create_pod(&rig, &format!("web-{index}"), "1200m", "").await;
    }
    // Every node keeps its not-ready taint through a scan or two.
    for _ in 0..4 {
        rig.advance(25).await;
        for node in nodes(&rig) {
            rig.client.edit(&node.object, |node| drop(node.at("spec").remove("taints"))).await.unwrap();
        }
    }
    let ready = rig.cache.list::<PodState>("").iter().filter(|pod| pod.ready).count();
    assert_eq!((nodes(&rig).len(), ready), (4, 4));
}

#[tokio::test]
async fn a_group_grows_once_for_pods_that_wait_through_a_slow_boot() {
    let rig = fleet("{minSize: 1, maxSize: 6, bootTime: 60s}").await;
    rig.advance(60).await;
    create_pod(&rig, "web-0", "1200m", nodes(&rig)[0].name()).await;
    let pods = [
        refused(&rig, "web-1", "1200m").await,
        refused(&rig, "web-2", "1200m").await,
        refused(&rig, "web-3", "1200m").await,
    ];
    rig.advance(9).await;
    assert_eq!(workers(&rig).spec.replicas, 1);
    rig.advance(600).await;
    assert_eq!(nodes(&rig).len(), 4);
    assert_eq!(rig.events(&pods[0]), ["TriggeredScaleUp: pod triggered scale-up: [{workers 1->4 (max: 6)}]"]);
    let scaled = "ScaledUpGroup: Scale-up: group workers size set to 4 instead of 1 (max: 6)";
    assert!(rig.events(&workers(&rig).object).contains(&scaled.to_owned()));

    for (pod, node) in pods.iter().zip(nodes(&rig).iter().filter(|node| rig.cache.pods_on(node.name()).is_empty())) {
        rig.client.bind(pod, node.name()).await.unwrap();
    }
    rig.advance(600).await;
    assert_eq!((nodes(&rig).len(), rig.cache.list::<PodState>("").iter().filter(|pod| pod.ready).count()), (4, 4));
    refused(&rig, "web-4", "1200m").await;
    rig.advance(600).await;
    assert_eq!(nodes(&rig).len(), 5);
}

#[tokio::test]
async fn a_group_grows_from_zero_with_room_for_its_daemons() {
    let rig = fleet("{minSize: 0, maxSize: 6}").await;
    let template =
        "{metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a, resources: {limits: {cpu: 100m}}}]}}";
    let spec = format!("{{selector: {{matchLabels: {{a: b}}}}, template: {template}}}");
    rig.create(&format!("{{apiVersion: apps/v1, kind: DaemonSet, metadata: {{name: logs}}, spec: {spec}}}")).await;
    refused(&rig, "web-0", "1").await;
    refused(&rig, "web-1", "1").await;
    rig.advance(600).await;
    assert_eq!(nodes(&rig).len(), 2);
}

#[tokio::test]
async fn a_pod_is_told_once_why_nothing_helps_and_is_helped_when_that_changes() {
    let rig = fleet("{minSize: 0, maxSize: 1}").await;
    let pod = refused(&rig, "web", "3").await;
    rig.advance(3600).await;
    assert_eq!(rig.events(&pod), ["NotTriggerScaleUp: pod didn't trigger scale-up: 1 Insufficient cpu"]);
    change_workers(&rig, "machineType", "t3.xlarge".into()).await;
    rig.advance(10).await;
    assert_eq!(nodes(&rig).len(), 1);
}

#[tokio::test]
async fn the_one_clusters_scan_interval_applies_at_once() {
    let rig = fleet("{minSize: 0, maxSize: 1}").await;
    let manifest = |name: &str| {
        let spec = json!({"clusterAutoscaler": {"scanInterval": "1h"}});
        json!({"apiVersion": "coracle.dev/v1alpha1", "kind": "Cluster", "metadata": {"name": name}, "spec": spec})
    };
    let cluster = rig.client.create(manifest("shop")).await.unwrap();
    assert_eq!(rig.client.create(manifest("second")).await.unwrap_err().reason, Reason::Forbidden);
    refused(&rig, "web", "1").await;
    rig.advance(60).await;
    assert_eq!(nodes(&rig).len(), 0);
    rig.client
        .edit(&cluster, |cluster| cluster.at("spec").at("clusterAutoscaler").set("scanInterval", "61s"))
        .await
        .unwrap();
    rig.advance(1).await;
    assert_eq!(nodes(&rig).len(), 1);
}
