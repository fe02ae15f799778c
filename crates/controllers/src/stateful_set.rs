//! Keeps a StatefulSet's numbered pods and their claims, and replaces the pods in order when its template changes.

mod claims;
mod manifest;
mod plan;
#[cfg(test)]
mod tests;
mod view;

use std::sync::Arc;

use claims::Claims;
use coracle_api::{Reason, Result, unless_gone};
use coracle_model::json::Json;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Key, Text};
use coracle_reconcile::{Context, Next, Queue, Recorder};
use plan::{Plan, Survey};
use rustc_hash::FxHashSet;
use serde_json::{Value, json};
use view::{Set, StatefulSet, Status};

use crate::family::Family;
use crate::history::{History, Revision};
use crate::pods::{self, Availability, Pod};
use crate::writes::{is_namespace_closing, write_all};

struct Controller {
    context: Context,
    family: Family<StatefulSet, PodState>,
    history: History<StatefulSet>,
    claims: Claims,
    events: Recorder,
}

/// The revisions that a rollout goes between. They are the same when there is none.
#[derive(Clone, Copy)]
struct Rollout<'a> {
    from: &'a Typed<Revision>,
    to: &'a Typed<Revision>,
}

pub fn start(context: &Context) {
    let (queue, events) = (Queue::default(), context.recorder("statefulset-controller"));
    let controller = Arc::new(Controller {
        context: context.clone(),
        family: Family::watch(context, &queue),
        history: History::watch(context, &queue),
        claims: Claims::watch(context, &queue, events.clone()),
        events,
    });
    context.run_on_change("stateful set", queue, move |key| controller.clone().reconcile(key));
}

impl Controller {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let Context { cache, world, .. } = &self.context;
        let Some(set) = cache.object(&key).map(Set::new) else { return Ok(Next::OnChange) };
        let Some((latest, old)) = self.history.record(&set).await? else { return Ok(Next::OnChange) };
        let from = old.iter().find(|revision| *revision.name() == set.status.current_revision);
        let rollout = Rollout { from: from.unwrap_or(&latest), to: &latest };
        let availability = Availability { min_ready_seconds: set.spec.min_ready_seconds, now: world.now() };

        let mut pods = self.family.claim(&set, |_| true).await?;
        let mut outcome = Ok(());
        if !set.meta().is_terminating() {
            let plan = Survey::new(&set, &pods, rollout.to.name(), availability).plan();
            outcome = self.act(&set, rollout, &plan).await;
            // Counted again, so that a status never vouches for a pod that this generation has deleted.
            pods = self.family.claim(&set, |_| true).await?;
        }
        let status = Survey::new(&set, &pods, rollout.to.name(), availability).status(rollout.from.name());
        self.report(&set, status).await?;
        self.history.forget(excess(&set, &old, rollout.from.name(), &pods)).await?;
        pods::rest_after(world, pods.len()).await;
        outcome.map(|()| availability.next_change(&pods).into())
    }

    async fn act(&self, set: &Set, rollout: Rollout<'_>, plan: &Plan) -> Result<()> {
        write_all(plan.ended.iter().map(|pod| self.delete(set, pod))).await?;
        pods::in_waves(plan.create.clone().into_iter().map(|ordinal| self.create(set, rollout, ordinal))).await?;
        write_all(plan.pending.iter().map(|&ordinal| self.claims.create_missing(set, ordinal))).await?;
        write_all(plan.tend.iter().map(|(ordinal, pod)| self.tend(set, *ordinal, pod))).await?;
        write_all(plan.delete.iter().map(|pod| self.delete(set, pod))).await
    }

    async fn create(&self, set: &Set, rollout: Rollout<'_>, ordinal: i64) -> Result<()> {
        if self.claims.go_with_an_earlier_pod(set, ordinal) {
            return Ok(());
        }
        let revision = if set.is_held_back(ordinal) { rollout.from } else { rollout.to };
        let creation = async {
            self.claims.create_missing(set, ordinal).await?;
            self.claims.must_be_staying(set, ordinal)?;
            self.context.client.create(manifest::pod(set, revision, ordinal)).await
        };
        let outcome = creation.await;
        let pod = self.announce(set, "Create", &manifest::pod_name(set, ordinal), outcome)?;
        self.claims.apply_retention(set, ordinal, &pod).await.map(drop)
    }

    /// Restores what may have drifted: the labels that name the pod, and the owners of its claims.
    async fn tend(&self, set: &Set, ordinal: i64, pod: &Pod) -> Result<()> {
        if !set.ordinals().contains(&ordinal) {
            return self.claims.apply_retention(set, ordinal, &pod.object).await.map(drop);
        }
        let is_mislabelled = pod.meta().labels.get(manifest::NAME_LABEL) != Some(pod.name());
        let repair = async {
            if is_mislabelled {
                self.context.client.edit(&pod.object, |pod| manifest::label(pod, set, ordinal)).await?;
            }
            self.claims.apply_retention(set, ordinal, &pod.object).await
        };
        match repair.await {
            Ok(false) if !is_mislabelled => Ok(()),
            outcome => self.announce(set, "Update", pod.name(), outcome).map(drop),
        }
    }

    async fn delete(&self, set: &Set, pod: &Pod) -> Result<()> {
        match self.context.client.delete(&pod.object).await {
            Err(error) if error.reason == Reason::NotFound => Ok(()),
            outcome => self.announce(set, "Delete", pod.name(), outcome).map(drop),
        }
    }

    fn announce<T>(&self, set: &Set, verb: &str, pod: &str, outcome: Result<T>) -> Result<T> {
        let deed = format!("{} Pod {pod} in StatefulSet {}", verb.to_lowercase(), set.name());
        match &outcome {
            Ok(_) => self.events.normal(&set.object, format!("Successful{verb}"), format!("{deed} successful")),
            Err(error) if is_namespace_closing(error) => {}
            Err(error) => {
                self.events.warning(&set.object, format!("Failed{verb}"), format!("{deed} failed error: {error}"));
            }
        }
        outcome
    }

    async fn report(&self, set: &Set, status: Status) -> Result<()> {
        if status == set.status {
            return Ok(());
        }
        let status = json!(status);
        let write = |set: &mut Value| status.members().for_each(|(name, it)| set.at("status").set(name, it.clone()));
        unless_gone(self.context.client.edit_status(&set.object, write).await)
    }
}

/// The oldest revisions beyond the limit. Those in use do not count towards it, and a negative one is none.
fn excess(set: &Set, old: &[Typed<Revision>], current: &Text, pods: &[Pod]) -> Vec<Typed<Revision>> {
    let limit = usize::try_from(set.spec.revision_history_limit).unwrap_or(usize::MAX);
    if old.len() <= limit {
        return Vec::new();
    }
    let used: FxHashSet<_> = pods.iter().filter_map(manifest::revision_of).chain([current]).collect();
    let mut unused: Vec<_> = old.iter().filter(|revision| !used.contains(revision.name())).cloned().collect();
    unused.truncate(unused.len().saturating_sub(limit));
    unused
}
