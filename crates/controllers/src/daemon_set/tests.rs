//! DaemonSets in a simulated cluster.

use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::{Object, Resource};
use serde_json::{Value, json};

use crate::trial::{Trial, image, workload};

/// A set that runs on the nodes `a`, `b` and `c`.
async fn running(spec: &str) -> (Trial, Arc<Object>) {
    let trial = Trial::new().await;
    for name in ["a", "b", "c"] {
        trial.create_node(name).await;
    }
    let set = trial.create(&workload("DaemonSet", spec)).await;
    trial.run_pods().await;
    (trial, set)
}

/// The node of each active pod, with a dash for one that is not yet bound.
fn places(trial: &Trial) -> String {
    let mut pods = trial.pods();
    pods.sort_by_key(|pod| pod.node_name.clone());
    pods.iter()
        .filter(|pod| pod.is_active())
        .map(|pod| if pod.node_name.is_empty() { "-" } else { &pod.node_name })
        .collect()
}

fn taint(effect: &str) -> Value {
    json!({"spec": {"taints": [{"key": "special", "effect": effect}]}})
}

#[tokio::test]
async fn pods_follow_nodes_and_their_taints() {
    let (trial, set) = running("").await;
    trial.edit(&trial.object(Resource::NODES, "a"), taint("NoSchedule")).await;
    trial.edit(&trial.object(Resource::NODES, "b"), taint("NoExecute")).await;
    let late = trial.create_node("d").await;
    trial.edit(&late, json!({"spec": {"unschedulable": true}})).await;
    assert_eq!(places(&trial), "-ac");
    let status = trial.status(&set);
    assert_eq!(
        ["desiredNumberScheduled", "numberMisscheduled", "numberReady"].map(|name| status[name].int()),
        [2, 2, 1]
    );
    trial.delete(&late).await;
    assert_eq!(places(&trial), "ac");
}

#[tokio::test]
async fn an_update_takes_one_node_at_a_time() {
    let (trial, set) = running("").await;
    trial.edit(&set, image("web:2")).await;
    assert_eq!(places(&trial), "bc");
    trial.run_pods().await;
    assert_eq!((places(&trial).as_str(), trial.status(&set)["updatedNumberScheduled"].int()), ("abc", 3));
}

#[tokio::test]
async fn a_surge_starts_the_new_pod_beside_the_old() {
    let (trial, set) = running("updateStrategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 0}}").await;
    trial.edit(&set, image("web:2")).await;
    assert_eq!(places(&trial), "--abc");
    trial.run_pods().await;
    assert_eq!((places(&trial).as_str(), trial.status(&set)["updatedNumberScheduled"].int()), ("abc", 3));
}

#[tokio::test]
async fn on_delete_updates_only_the_pods_that_are_deleted() {
    let (trial, set) = running("updateStrategy: {type: OnDelete}").await;
    trial.edit(&set, image("web:2")).await;
    trial.delete(&trial.pods()[0].object).await;
    trial.run_pods().await;
    assert_eq!(trial.status(&set)["updatedNumberScheduled"], 1);
}

#[tokio::test]
async fn going_back_renumbers_the_revision_and_history_is_bounded() {
    let (trial, set) = running("revisionHistoryLimit: 1").await;
    let first = trial.cache.objects(Resource::CONTROLLER_REVISIONS, "").remove(0);
    for name in ["web:2", "web:1", "web:3"] {
        trial.edit(&set, image(name)).await;
        trial.run_pods().await;
    }
    assert_eq!(trial.current(&first).to_value()["revision"], 3);
    assert_eq!(trial.cache.objects(Resource::CONTROLLER_REVISIONS, "").len(), 2);
}

#[tokio::test]
async fn a_node_that_keeps_failing_its_pod_gets_the_next_one_later() {
    let (trial, _) = running("").await;
    for expected in ["-bc", "bc"] {
        trial.run_pods().await;
        trial.edit_status(&trial.cache.pods_on("a")[0].object, json!({"phase": "Failed"})).await;
        assert_eq!(places(&trial), expected);
    }
    trial.advance(1).await;
    assert_eq!(places(&trial), "-bc");
}
