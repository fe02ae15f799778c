//! Deployments in a simulated cluster.

use coracle_api::Propagation;
use coracle_model::json::Json;
use coracle_model::{Object, Resource, conditions};
use serde_json::json;

use super::{Set, revisions};
use crate::trial::{Trial, image, workload};

/// By revision.
fn sets(trial: &Trial) -> Vec<Set> {
    let mut sets = trial.cache.list("");
    sets.sort_by_key(revisions::of);
    sets
}

fn sizes(trial: &Trial) -> Vec<i64> {
    sets(trial).iter().map(|set| set.spec.replicas).collect()
}

fn reason(trial: &Trial, deployment: &Object, condition: &str) -> String {
    conditions::find(&trial.status(deployment), condition).map_or("", |it| it["reason"].text()).to_owned()
}

#[tokio::test]
async fn a_rollout_replaces_pods_as_new_ones_become_available() {
    let trial = Trial::new().await;
    let deployment = trial.create(&workload("Deployment", "replicas: 10")).await;
    assert_eq!(reason(&trial, &deployment, "Available"), "MinimumReplicasUnavailable");
    trial.run_pods().await;
    trial.edit(&deployment, image("web:2")).await;
    assert_eq!((sizes(&trial), reason(&trial, &deployment, "Progressing")), (vec![8, 5], "ReplicaSetUpdated".into()));
    trial.run_pods().await;
    assert_eq!(
        (sizes(&trial), reason(&trial, &deployment, "Progressing")),
        (vec![0, 10], "NewReplicaSetAvailable".into())
    );
    let metadata = &trial.current(&deployment).to_value()["metadata"];
    assert_eq!((metadata["annotations"][revisions::REVISION].text(), metadata["generation"].int()), ("2", 2));
}

#[tokio::test]
async fn scaling_a_stuck_rollout_is_shared_in_proportion() {
    let trial = Trial::new().await;
    let spec = "replicas: 10, strategy: {rollingUpdate: {maxSurge: 3, maxUnavailable: 2}}";
    let deployment = trial.create(&workload("Deployment", spec)).await;
    trial.run_pods().await;
    trial.edit(&deployment, image("web:2")).await;
    trial.edit(&deployment, json!({"spec": {"replicas": 15}})).await;
    assert_eq!(sizes(&trial), [11, 7]);
    trial.edit(&deployment, json!({"spec": {"replicas": 0}})).await;
    assert_eq!(sizes(&trial), [0, 0]);
}

#[tokio::test]
async fn recreate_waits_until_the_old_pods_have_ended() {
    let trial = Trial::new().await;
    let deployment = trial.create(&workload("Deployment", "replicas: 2, strategy: {type: Recreate}")).await;
    trial.run_pods().await;
    trial.edit(&deployment, image("web:2")).await;
    for pod in trial.pods() {
        assert_eq!(sizes(&trial), [0]);
        trial.remove(&pod.object).await;
    }
    assert_eq!(sizes(&trial), [0, 2]);
}

#[tokio::test]
async fn a_paused_deployment_scales_but_neither_rolls_nor_times_out() {
    let trial = Trial::new().await;
    let deployment = trial.create(&workload("Deployment", "replicas: 1")).await;
    trial.edit(&deployment, json!({"spec": {"paused": true, "replicas": 2}})).await;
    trial.edit(&deployment, image("web:2")).await;
    trial.advance(1000).await;
    assert_eq!((sizes(&trial), reason(&trial, &deployment, "Progressing")), (vec![2], "DeploymentPaused".into()));
    trial.edit(&deployment, json!({"spec": {"paused": false}})).await;
    trial.advance(600).await;
    assert_eq!(reason(&trial, &deployment, "Progressing"), "ReplicaSetUpdated");
    trial.advance(1).await;
    assert_eq!(reason(&trial, &deployment, "Progressing"), "ProgressDeadlineExceeded");
    trial.run_pods().await;
    assert_eq!(reason(&trial, &deployment, "Progressing"), "NewReplicaSetAvailable");
}

#[tokio::test]
async fn going_back_renumbers_the_old_set_and_history_is_bounded() {
    let trial = Trial::new().await;
    let deployment = trial.create(&workload("Deployment", "replicas: 1, revisionHistoryLimit: 1")).await;
    let first = sets(&trial).remove(0);
    for name in ["web:2", "web:1", "web:3", "web:1"] {
        trial.edit(&deployment, image(name)).await;
        trial.run_pods().await;
    }
    let sets = sets(&trial);
    assert_eq!(sets.iter().map(revisions::of).collect::<Vec<_>>(), [4, 5]);
    assert_eq!(sets[1].meta().uid, first.meta().uid);
    assert_eq!(sets[1].metadata.annotations["deployment.kubernetes.io/revision-history"], "1,3");
}

#[tokio::test]
async fn a_name_that_is_taken_counts_as_a_collision() {
    let trial = Trial::new().await;
    let deployment = trial.create(&workload("Deployment", "replicas: 1")).await;
    trial.edit(&sets(&trial)[0].object, json!({"metadata": {"labels": {"app": "other"}}})).await;
    assert_eq!(trial.status(&deployment)["collisionCount"], 1);
    assert_eq!(sizes(&trial), [1, 1]);
}

#[tokio::test]
async fn an_orphaned_set_is_adopted_with_its_pods() {
    let trial = Trial::new().await;
    let deployment = trial.create(&workload("Deployment", "replicas: 2")).await;
    let pods = trial.pod_names();
    trial.delete_by(&deployment, Propagation::Orphan).await;
    trial.create(&workload("Deployment", "replicas: 2")).await;
    assert_eq!(trial.pod_names(), pods);
    assert_eq!(trial.object(Resource::DEPLOYMENTS, "web").to_value()["status"]["updatedReplicas"], 2);
}

#[tokio::test]
async fn a_sets_failure_shows_on_the_deployment() {
    let trial = Trial::new().await;
    let manifest =
        workload("Deployment", "replicas: 1").replace("containers:", "serviceAccountName: absent, containers:");
    let deployment = trial.create(&manifest).await;
    assert_eq!(reason(&trial, &deployment, "ReplicaFailure"), "FailedCreate");
}
