//! Deletes the pods that no kubelet will see off, and the oldest finished ones where there are too many.

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_api::{DeleteOptions, Result, unless_gone};
use coracle_cache::{Cache, Change};
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::NodeState;
use coracle_model::{Key, Resource, Text, World, conditions};
use coracle_reconcile::{Context, Next, Queue};
use serde_json::{Value, json};

use crate::pods::Pod;
use crate::writes::write_all;

/// A node that was deleted by mistake registers again within this time.
const SECONDS_FOR_NODE_TO_RETURN: i64 = 40;
const MAX_FINISHED_PODS: usize = 12_500;
/// An operator's word that a node is really off.
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Job {
    MissingNode(Text),
    /// The terminating pods of a node that is out of service.
    DeadNode(Text),
    /// A terminating pod that was never bound.
    Unbound(Key),
    /// A finished pod beyond the limit, with its UID.
    Surplus(Key, Text),
}

pub fn start(context: &Context) {
    let queue = Queue::default();
    let mut listener = Listener { world: context.world.clone(), queue: queue.clone(), finished: BTreeSet::new() };
    context.cache.listen(&[Resource::NODES, Resource::PODS], move |cache, change| match change.object.key.resource {
        Resource::NODES => listener.hear_node(change),
        _ => listener.hear_pod(cache, change),
    });
    let collector = Arc::new(Collector(context.clone()));
    context.run("pod collector", queue, move |job| collector.clone().reconcile(job));
}

fn is_out_of_service(node: &NodeState) -> bool {
    !node.is_ready() && node.spec.taints.iter().any(|taint| taint.key == OUT_OF_SERVICE)
}

struct Listener {
    world: World,
    queue: Queue<Job>,
    /// Oldest first, with their UIDs.
    finished: BTreeSet<(Option<Timestamp>, Key, Text)>,
}

impl Listener {
    fn hear_node(&self, change: &Change) {
        if change.deleted {
            self.miss(change.object.name());
        } else if is_out_of_service(&change.object.view()) {
            self.queue.add(Job::DeadNode(change.object.name().clone()));
        }
    }

    fn hear_pod(&mut self, cache: &Cache, change: &Change) {
        let pod = Pod::new(change.object.clone());
        let entry = || (pod.meta().creation_timestamp, pod.key().clone(), pod.meta().uid.clone());
        if change.deleted || !pod.phase.is_finished() {
            self.finished.remove(&entry());
        } else if self.finished.insert(entry())
            && self.finished.len() > MAX_FINISHED_PODS
            && let Some((_, key, uid)) = self.finished.pop_first()
        {
            self.queue.add(Job::Surplus(key, uid));
        }
        if change.deleted {
            return;
        }
        let is_terminating = pod.meta().is_terminating();
        match cache.object(&Resource::NODES.key("", pod.node_name.clone())) {
            None if !pod.node_name.is_empty() => self.miss(&pod.node_name),
            None if is_terminating => self.queue.add(Job::Unbound(pod.key().clone())),
            Some(node) if is_terminating && is_out_of_service(&node.view()) => {
                self.queue.add(Job::DeadNode(pod.node_name.clone()))
            }
            _ => {}
        }
    }

    fn miss(&self, node: &Text) {
        self.queue
            .add_at(Job::MissingNode(node.clone()), time::after_seconds(self.world.now(), SECONDS_FOR_NODE_TO_RETURN));
    }
}

struct Collector(Context);

impl Collector {
    async fn reconcile(self: Arc<Self>, job: Job) -> Result<Next> {
        let cache = &self.0.cache;
        let node = |name: &str| cache.get::<NodeState>("", name);
        let is_terminating = |pod: &Pod| pod.meta().is_terminating();
        let pods: Vec<Pod> = match &job {
            Job::MissingNode(name) if node(name).is_none() => cache.pods_on(name),
            Job::DeadNode(name) if node(name).is_some_and(|node| is_out_of_service(&node)) => {
                cache.pods_on(name).into_iter().filter(is_terminating).collect()
            }
            Job::MissingNode(_) | Job::DeadNode(_) => Vec::new(),
            Job::Unbound(key) => cache
                .object(key)
                .map(Pod::new)
                .filter(|pod| is_terminating(pod) && pod.node_name.is_empty())
                .into_iter()
                .collect(),
            Job::Surplus(key, uid) => {
                cache.object(key).filter(|pod| pod.meta.uid == *uid).map(Pod::new).into_iter().collect()
            }
        };
        write_all(pods.iter().map(|pod| self.collect(pod, &job))).await?;
        Ok(Next::OnChange)
    }

    /// Fails the pod first, so that whoever holds a finalizer on it sees how it ended.
    async fn collect(&self, pod: &Pod, job: &Job) -> Result<()> {
        let Context { client, world, .. } = &self.0;
        let fail = |latest: &mut Value| {
            let (status, generation) = (latest.at("status"), pod.meta().generation);
            status.set("phase", "Failed");
            status.set("observedGeneration", generation);
            if matches!(job, Job::MissingNode(_)) {
                let condition = json!({
                    "type": "DisruptionTarget", "status": "True", "observedGeneration": generation,
                    "reason": "DeletionByPodGC", "message": "PodGC: node no longer exists",
                });
                conditions::set(status, condition, world.now());
            }
        };
        if !pod.phase.is_finished() {
            client.edit_status(&pod.object, fail).await?;
        }
        unless_gone(
            client
                .delete_with(&pod.object, DeleteOptions { grace_period_seconds: Some(0), ..DeleteOptions::default() })
                .await,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trial::Trial;

    #[tokio::test]
    async fn the_pods_of_a_deleted_node_go_unless_it_returns() {
        let trial = Trial::new().await;
        for name in ["lost", "back"] {
            let node = trial.create_node(name).await;
            trial.create_pod(&format!("name: {name}"), &format!("nodeName: {name}")).await;
            trial.delete(&node).await;
        }
        trial.advance(39).await;
        trial.create_node("back").await;
        assert_eq!(trial.pod_names(), ["back", "lost"]);
        trial.advance(1).await;
        assert_eq!(trial.pod_names(), ["back"]);
    }

    #[tokio::test]
    async fn a_pod_does_not_wait_for_a_node_that_is_out_of_service() {
        let trial = Trial::new().await;
        let node = trial.create_node("a").await;
        let pod = trial.create_pod("name: web", "nodeName: a").await;
        trial.delete(&pod).await;
        trial.edit(&node, json!({"spec": {"taints": [{"key": OUT_OF_SERVICE, "effect": "NoExecute"}]}})).await;
        assert!(trial.exists(&pod));
        trial.edit_status(&node, json!({"conditions": [{"type": "Ready", "status": "False"}]})).await;
        assert!(!trial.exists(&pod));
    }

    #[tokio::test]
    async fn an_unbound_pod_that_a_finalizer_holds_is_failed() {
        let trial = Trial::new().await;
        let pod = trial.create_pod("name: web, finalizers: [a.b/c]", "").await;
        trial.delete(&pod).await;
        assert_eq!(trial.status(&pod)["phase"], "Failed");
    }
}
