//! Keeps as many pods as a ReplicaSet or a ReplicationController asks for.

mod ranking;
mod replication_controller;
#[cfg(test)]
mod tests;

use std::iter;
use std::sync::Arc;

use coracle_api::{ApiError, Result, unless_gone};
use coracle_model::json::Json;
use coracle_model::selector::Selector;
use coracle_model::views::{Condition, PodState, Typed, View};
use coracle_model::{Key, Resource, conditions};
use coracle_reconcile::{Context, Next, Queue};
use replication_controller::PlainSelector;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::annotations::Annotated;
use crate::family::{Child, Family, Owner};
use crate::pods::{self, Availability, Pod, PodWriter};
use crate::template::Template;

/// The condition of a set that cannot create or delete pods.
pub const REPLICA_FAILURE: &str = "ReplicaFailure";

pub type ReplicaSet = Replicator<Selector>;

/// A ReplicaSet or a ReplicationController. `S` is the form of its selector, which is all that tells them apart.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Replicator<S: Default> {
    pub metadata: Annotated,
    pub spec: Spec<S>,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec<S: Default> {
    pub replicas: i64,
    pub min_ready_seconds: i64,
    selector: S,
    pub template: Template,
}

#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub replicas: i64,
    fully_labeled_replicas: i64,
    pub ready_replicas: i64,
    pub available_replicas: i64,
    pub observed_generation: i64,
    #[serde(skip_serializing)]
    pub conditions: Vec<Condition>,
}

impl View for ReplicaSet {
    const RESOURCE: Resource = Resource::REPLICA_SETS;
}

impl Owner for ReplicaSet {
    const KIND: &str = "ReplicaSet";

    fn selector(&self) -> &Selector {
        &self.spec.selector
    }
}

impl Child for ReplicaSet {}

struct Controller<S: Default> {
    context: Context,
    family: Family<Replicator<S>, PodState>,
    pods: PodWriter,
}

/// The reason for the [`REPLICA_FAILURE`] condition, and its cause.
type Failure = (&'static str, ApiError);

pub fn start(context: &Context) {
    Controller::<Selector>::start(context, "replicaset-controller");
    Controller::<PlainSelector>::start(context, "replication-controller");
}

impl<S: Default + 'static> Controller<S>
where
    Replicator<S>: Owner,
{
    fn start(context: &Context, source: &'static str) {
        let queue = Queue::default();
        let (family, pods) = (Family::watch(context, &queue), PodWriter::new(context, source));
        let controller = Arc::new(Self { context: context.clone(), family, pods });
        context.run_on_change(source, queue, move |key| controller.clone().reconcile(key));
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let Context { cache, world, .. } = &self.context;
        let Some(set) = cache.object(&key).map(Typed::<Replicator<S>>::new) else { return Ok(Next::OnChange) };
        let mut pods = self.family.claim(&set, Pod::is_active).await?;
        let mut failure = None;
        if pods.len() as i64 != set.spec.replicas && !set.meta().is_terminating() {
            failure = self.resize(&set, pods).await.err();
            // Counted again, so that a status never vouches for a pod that this generation has deleted.
            pods = self.family.claim(&set, Pod::is_active).await?;
        }
        let availability = Availability { min_ready_seconds: set.spec.min_ready_seconds, now: world.now() };
        self.report(&set, &pods, availability, failure.as_ref()).await?;
        pods::rest_after(world, pods.len()).await;
        failure.map_or_else(|| Ok(availability.next_change(&pods).into()), |(_, error)| Err(error))
    }

    async fn resize(&self, set: &Typed<Replicator<S>>, mut pods: Vec<Pod>) -> Result<(), Failure> {
        let wanted = usize::try_from(set.spec.replicas).unwrap_or_default();
        if pods.len() < wanted {
            let manifests = iter::repeat_n(pods::manifest_for(&set.object), wanted - pods.len());
            self.pods.create(&set.object, manifests).await.map_err(|error| ("FailedCreate", error))
        } else {
            if wanted > 0 {
                ranking::sort_for_deletion(&mut pods, &self.relatives(set), self.context.world.now());
            }
            self.pods.delete(&set.object, &pods[..pods.len() - wanted]).await.map_err(|error| ("FailedDelete", error))
        }
    }

    /// The pods of all the sets that share this one's controller.
    fn relatives(&self, set: &Typed<Replicator<S>>) -> Vec<Pod> {
        let cache = &self.context.cache;
        let sets = set.meta().controller().map(|owner| cache.dependents(&owner.uid)).unwrap_or_default();
        sets.iter().flat_map(|sibling| cache.controlled_by(sibling)).collect()
    }

    async fn report(
        &self,
        set: &Typed<Replicator<S>>,
        pods: &[Pod],
        availability: Availability,
        failure: Option<&Failure>,
    ) -> Result<()> {
        let count = |counts: &dyn Fn(&Pod) -> bool| pods.iter().filter(|pod| counts(pod)).count() as i64;
        let template_labels = Selector::from(&set.spec.template.labels);
        let status = Status {
            replicas: pods.len() as i64,
            fully_labeled_replicas: count(&|pod| template_labels.matches(&pod.meta().labels)),
            ready_replicas: count(&|pod| pod.ready),
            available_replicas: count(&|pod| availability.holds_for(pod)),
            observed_generation: set.meta().generation,
            conditions: set.status.conditions.clone(),
        };
        let was_failing = Condition::find(&status.conditions, REPLICA_FAILURE).is_some();
        if status == set.status && was_failing == failure.is_some() {
            return Ok(());
        }
        let counts = json!(status);
        let write = |set: &mut Value| {
            let status = set.at("status");
            counts.members().for_each(|(name, count)| status.set(name, count.clone()));
            match failure {
                None => conditions::remove(status, REPLICA_FAILURE),
                // The first message stays: each names another generated pod, and a write would bring on another try.
                Some(_) if was_failing => {}
                Some((reason, error)) => {
                    let condition =
                        json!({"type": REPLICA_FAILURE, "status": "True", "reason": reason, "message": error.message});
                    conditions::set(status, condition, availability.now);
                }
            }
        };
        unless_gone(self.context.client.edit_status(&set.object, write).await)
    }
}
