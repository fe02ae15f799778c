//! Keeps each ResourceQuota's status: the limits in force, and a count of what is used.

use std::collections::BTreeMap;
use std::time::Duration;

use coracle_api::quota::Quota;
use coracle_api::{Result, unless_gone};
use coracle_cache::Change;
use coracle_model::json::Json;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Key, Resource, Text, time};
use coracle_reconcile::{Context, Next, Queue};
use serde_json::{Value, json};

use crate::pods;

/// Admission records growth itself. A recount after it only takes back what a failed write had claimed, and can wait.
const AUDIT_DELAY: Duration = Duration::from_secs(5);
const DEFINITIONS: Resource = Resource::new("customresourcedefinitions.apiextensions.k8s.io");

pub fn start(context: &Context) {
    let (queue, shared) = (Queue::default(), context.clone());
    watch(context, queue.clone());
    context.run_on_change("resource quota", queue, move |key| reconcile(shared.clone(), key));
}

fn watch(context: &Context, queue: Queue) {
    let world = context.world.clone();
    let mut by_namespace: BTreeMap<Text, Vec<Typed<Quota>>> = BTreeMap::new();
    context.cache.listen(&[], move |cache, change| {
        let Key { resource, namespace, .. } = &change.object.key;
        match *resource {
            Resource::RESOURCE_QUOTAS => match cache.list(namespace) {
                none if none.is_empty() => drop(by_namespace.remove(namespace)),
                quotas => drop(by_namespace.insert(namespace.clone(), quotas)),
            },
            // A new kind may be one that a quota has been waiting to count.
            DEFINITIONS => by_namespace.values().flatten().for_each(|quota| queue.add(quota.key().clone())),
            _ => {}
        }
        for quota in by_namespace.get(namespace).into_iter().flatten() {
            let is_itself = *quota.key() == change.object.key;
            if !is_itself && !quota.spec.counts(*resource) {
                continue;
            }
            let is_urgent = if is_itself { sets_limits(change) } else { may_free_usage(change) };
            if is_urgent {
                queue.add(quota.key().clone());
            } else {
                queue.add_at(quota.key().clone(), time::after(world.now(), AUDIT_DELAY));
            }
        }
    });
}

fn sets_limits(change: &Change) -> bool {
    let quota = change.object.view::<Quota>();
    quota.status.hard != quota.spec.hard
        || change.previous.as_ref().is_none_or(|it| it.view::<Quota>().spec != quota.spec)
}

fn may_free_usage(change: &Change) -> bool {
    let (object, Some(previous)) = (&change.object, &change.previous) else { return false };
    change.deleted
        || match object.key.resource {
            Resource::PODS => {
                object.meta.generation != previous.meta.generation || object.view::<PodState>().phase.is_finished()
            }
            resource => matches!(resource, Resource::SERVICES | Resource::PERSISTENT_VOLUME_CLAIMS),
        }
}

async fn reconcile(context: Context, key: Key) -> Result<Next> {
    let api = context.client.api();
    let pause = api.pause_quota_claims(&key.namespace).await;
    let Some(quota) = context.cache.object(&key).map(Typed::<Quota>::new) else { return Ok(Next::OnChange) };
    let count = api.count_usage(&key.namespace, &quota.spec);
    if quota.status.hard != quota.spec.hard || quota.status.used != count.used {
        let write = |latest: &mut Value| {
            latest.at("metadata").set("resourceVersion", quota.object.revision.to_string());
            latest.set("status", json!({"hard": quota.spec.hard, "used": count.used}));
        };
        unless_gone(context.client.edit_status(&quota.object, write).await)?;
    }
    drop(pause);
    pods::rest_after(&context.world, count.objects).await;
    Ok(count.valid_until.into())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use coracle_model::Object;

    use super::*;
    use crate::trial::{Trial, workload};

    async fn quota(trial: &Trial, spec: &str) -> Arc<Object> {
        trial.create(&format!("{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: q}}, spec: {{{spec}}}}}")).await
    }

    #[tokio::test]
    async fn what_exists_is_counted_and_what_no_kind_uses_is_left_out() {
        let trial = Trial::new().await;
        trial.create_pod("name: a", "resources: {requests: {cpu: 250m}}").await;
        let quota = quota(&trial, "hard: {pods: 3, cpu: 1, resourcequotas: 1, count/widgets.example.com: 1}").await;
        assert_eq!(trial.status(&quota)["used"], json!({"pods": "1", "cpu": "250m", "resourcequotas": "1"}));
        assert_eq!(trial.status(&quota)["hard"], quota.to_value()["spec"]["hard"]);
    }

    #[tokio::test]
    async fn a_finished_pod_counts_only_as_an_object() {
        let trial = Trial::new().await;
        let quota = quota(&trial, "hard: {pods: 3, count/pods: 3}").await;
        let pod = trial.create_pod("name: a", "").await;
        trial.edit_status(&pod, json!({"phase": "Succeeded"})).await;
        assert_eq!(trial.status(&quota)["used"], json!({"pods": "0", "count/pods": "1"}));
        trial.remove(&pod).await;
        assert_eq!(trial.status(&quota)["used"]["count/pods"], "0");
    }

    #[tokio::test]
    async fn a_pod_stuck_in_its_deletion_is_given_up_on() {
        let trial = Trial::new().await;
        let quota = quota(&trial, "hard: {pods: 1}").await;
        trial.create_node("lost").await;
        let pod = trial.create_pod("name: a", "nodeName: lost").await;
        trial.delete(&pod).await;
        trial.advance(60).await;
        assert_eq!(trial.status(&quota)["used"]["pods"], "1");
        trial.advance(1).await;
        assert_eq!(trial.status(&quota)["used"]["pods"], "0");
    }

    #[tokio::test]
    async fn what_a_failed_create_had_claimed_is_taken_back() {
        let trial = Trial::new().await;
        let quota = quota(&trial, "hard: {secrets: 5}").await;
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}});
        trial.client.create(secret.clone()).await.unwrap();
        trial.client.create(secret).await.unwrap_err();
        trial.advance(AUDIT_DELAY.as_secs()).await;
        assert_eq!(trial.status(&quota)["used"]["secrets"], "1");
    }

    #[tokio::test]
    async fn recounts_amid_creates_never_let_too_many_in() {
        for seed in 0..10 {
            let trial = Trial::seeded(seed).await;
            let quota = quota(&trial, "hard: {pods: 10}").await;
            trial.create(&workload("ReplicaSet", "replicas: 30")).await;
            let pods = trial.pods();
            coracle_reconcile::together(pods.iter().take(6).map(|pod| trial.client.delete(&pod.object))).await;
            trial.advance(30).await;
            assert_eq!((trial.pods().len(), trial.status(&quota)["used"]["pods"].text()), (10, "10"), "seed {seed}");
        }
    }
}
