//! ReplicaSets in a simulated cluster.

use serde_json::json;

use crate::trial::{Trial, workload};

#[tokio::test]
async fn lost_pods_are_replaced() {
    let trial = Trial::new().await;
    let set = trial.create(&workload("ReplicaSet", "replicas: 2")).await;
    trial.run_pods().await;
    let pods = trial.pods();
    trial.delete(&pods[0].object).await;
    trial.edit_status(&pods[1].object, json!({"phase": "Failed"})).await;
    assert_eq!(trial.pods().len(), 4);
    assert_eq!(trial.status(&set), json!({"replicas": 2, "fullyLabeledReplicas": 2, "observedGeneration": 1}));
}

#[tokio::test]
async fn pods_are_adopted_and_released_as_their_labels_change() {
    let trial = Trial::new().await;
    let early = trial.create_pod("name: early, labels: {app: web}", "nodeName: a").await;
    let late = trial.create_pod("name: late", "nodeName: a").await;
    trial.create(&workload("ReplicaSet", "replicas: 2")).await;
    trial.edit(&late, json!({"metadata": {"labels": {"app": "web"}}})).await;
    assert_eq!(trial.pod_names(), ["early", "late"]);
    trial.edit(&early, json!({"metadata": {"labels": {"app": "debug"}}})).await;
    assert!(trial.current(&early).meta.owner_references.is_empty());
    assert_eq!(trial.pods().len(), 3);
}

#[tokio::test]
async fn the_least_valuable_pods_go_first() {
    let trial = Trial::new().await;
    trial.create_live_node("a").await;
    let cheap = "annotations: {controller.kubernetes.io/pod-deletion-cost: '-1'}";
    for (name, more) in [("old", ""), ("cheap", cheap), ("young", "")] {
        trial.advance(100).await;
        trial.create_pod(&format!("name: {name}, labels: {{app: web}}, {more}"), "").await;
        trial.run_pods().await;
    }
    trial.create_pod("name: starting, labels: {app: web}", "nodeName: a").await;
    trial.create_pod("name: unbound, labels: {app: web}", "").await;
    let set = trial.create(&workload("ReplicaSet", "replicas: 5")).await;
    for replicas in (0..5).rev() {
        trial.edit(&set, json!({"spec": {"replicas": replicas}})).await;
    }
    let expected =
        ["unbound", "starting", "cheap", "young", "old"].map(|name| format!("SuccessfulDelete: Deleted pod: {name}"));
    assert_eq!(trial.events(&set), expected);
}

#[tokio::test]
async fn a_ready_pod_becomes_available_after_its_wait() {
    let trial = Trial::new().await;
    let set = trial.create(&workload("ReplicaSet", "replicas: 1, minReadySeconds: 10")).await;
    trial.run_pods().await;
    trial.advance(9).await;
    assert!(trial.status(&set)["availableReplicas"].is_null());
    trial.advance(1).await;
    assert_eq!(trial.status(&set)["availableReplicas"], 1);
}

#[tokio::test]
async fn a_refusal_is_met_with_one_pod_and_reported_until_it_ends() {
    let trial = Trial::new().await;
    let set = trial
        .create(&workload("ReplicaSet", "replicas: 40").replace("containers:", "serviceAccountName: late, containers:"))
        .await;
    assert_eq!(trial.status(&set)["conditions"][0]["reason"], "FailedCreate");
    // One try when it is created, and one when its status changes.
    let events = trial.cache.objects(coracle_model::Resource::EVENTS, "");
    assert_eq!(events.iter().map(|event| event.to_value()["count"].clone()).collect::<Vec<_>>(), [2]);
    trial.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: late}}").await;
    trial.advance(1).await;
    assert_eq!(trial.status(&set), json!({"replicas": 40, "fullyLabeledReplicas": 40, "observedGeneration": 1}));
}
