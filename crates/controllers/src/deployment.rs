//! Rolls a Deployment's pods from one ReplicaSet to the next.

mod revisions;
mod rollback;
mod sizes;
mod status;
#[cfg(test)]
mod tests;
mod view;

use std::sync::Arc;

use coracle_api::{Result, unless_gone};
use coracle_cache::{Cache, Change};
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Key, Resource};
use coracle_reconcile::{Context, Next, Queue, Recorder};
use serde_json::{Value, json};
use sizes::{Resize, Sets};
use status::Status;
use view::Deployment;

use crate::family::{Family, Owner};
use crate::replica_set::ReplicaSet;

type Set = Typed<ReplicaSet>;

struct Controller {
    context: Context,
    family: Family<Deployment, ReplicaSet>,
    events: Recorder,
}

pub fn start(context: &Context) {
    let queue = Queue::default();
    let (family, events) = (Family::watch(context, &queue), context.recorder("deployment-controller"));
    let deployments = queue.clone();
    context.cache.listen(&[Resource::PODS], move |cache, change| {
        if let Some(key) = waiting_for_end_of(cache, change) {
            deployments.add(key);
        }
    });
    let controller = Arc::new(Controller { context: context.clone(), family, events });
    context.run_on_change("deployment", queue, move |key| controller.clone().reconcile(key));
}

/// The Recreate deployment whose pod has just ended. No ReplicaSet's status tells of a terminating pod.
fn waiting_for_end_of(cache: &Cache, change: &Change) -> Option<Key> {
    let pod = Some(&change.object).filter(|pod| change.deleted || pod.view::<PodState>().phase.is_finished())?;
    let key = Deployment::key_for(&*cache.object(&ReplicaSet::key_for(pod)?)?)?;
    cache.object(&key)?.view::<Deployment>().recreates().then_some(key)
}

impl Controller {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let Some(deployment) = self.context.cache.object(&key).map(Typed::<Deployment>::new) else {
            return Ok(Next::OnChange);
        };
        let sets = Sets::new(&deployment, self.family.claim(&deployment, |_| true).await?);
        let (status, now) = (deployment.status.clone(), self.context.world.now());
        let mut pass =
            Pass { context: &self.context, events: &self.events, deployment: &deployment, sets, status, now };
        let outcome = pass.run().await;
        pass.report().await?;
        outcome
    }
}

/// One look at one Deployment. `sets` follows its own writes, and `status` is written once, at the end.
struct Pass<'a> {
    context: &'a Context,
    events: &'a Recorder,
    deployment: &'a Typed<Deployment>,
    sets: Sets,
    status: Status,
    now: Timestamp,
}

impl Pass<'_> {
    async fn run(&mut self) -> Result<Next> {
        let deployment = self.deployment;
        if deployment.meta().is_terminating() {
            self.status.count(deployment, &self.sets, self.now);
            return Ok(Next::OnChange);
        }
        self.status.note_pause(deployment, self.now);
        self.refresh_new_set().await?;
        if let Some(revision) = deployment.metadata.number(rollback::ROLLBACK_TO).filter(|_| !deployment.spec.paused) {
            return self.roll_back(revision).await.map(|()| Next::OnChange);
        }
        if deployment.spec.paused || self.sets.were_sized_for_other_than(deployment.spec.replicas) {
            self.resize(sizes::rescale(deployment, &self.sets)).await?;
            if deployment.spec.paused {
                self.prune_history().await?;
            }
            self.status.count(deployment, &self.sets, self.now);
            return Ok(Next::OnChange);
        }
        if deployment.recreates() {
            self.recreate().await?
        } else {
            self.roll().await?
        }
        self.status.follow_rollout(deployment, &self.sets, self.now);
        if self.status.is_complete(deployment) {
            self.prune_history().await?;
        }
        Ok(self.status.deadline(deployment).into())
    }

    async fn roll(&mut self) -> Result<()> {
        // Stepping only from sizes that have been acted on keeps the limits for pods, not just for `spec.replicas`.
        if !self.sets.are_observed() {
            return Ok(());
        }
        match self.sets.new {
            None => self.create_new_set(sizes::next_new_size(self.deployment, &self.sets)).await,
            Some(_) => self.resize(sizes::rolling_step(self.deployment, &self.sets)).await,
        }
    }

    async fn recreate(&mut self) -> Result<()> {
        self.resize(self.sets.old.iter().filter(|set| set.spec.replicas > 0).map(|set| (set.clone(), 0)).collect())
            .await?;
        let may_have_pods = |set: &Set| {
            let pods = || self.context.cache.controlled_by::<PodState>(&set.object);
            !sizes::is_drained(set) || pods().iter().any(|pod| !pod.phase.is_finished())
        };
        if self.sets.old.iter().any(may_have_pods) {
            return Ok(());
        }
        let replicas = self.deployment.spec.replicas;
        match self.sets.new.clone() {
            None => self.create_new_set(replicas).await,
            Some(new) if new.spec.replicas != replicas => self.resize(vec![(new, replicas)]).await,
            Some(_) => Ok(()),
        }
    }

    async fn resize(&mut self, resizes: Vec<Resize>) -> Result<()> {
        let marks = sizes::marks(self.deployment);
        for (set, size) in resizes {
            let from = set.spec.replicas;
            if from == size && marks.iter().all(|(key, value)| set.metadata.annotations.get(key) == Some(value)) {
                continue;
            }
            let edit = |set: &mut Value| {
                set.at("spec").set("replicas", size);
                marks.iter().for_each(|(key, value)| set.at("metadata").at("annotations").set(key, value.as_str()));
            };
            self.sets.update(Typed::new(self.context.client.edit(&set.object, edit).await?));
            self.announce_resize(set.name(), from, size);
        }
        Ok(())
    }

    fn announce_resize(&self, set: &str, from: i64, to: i64) {
        if from != to {
            let message =
                format!("Scaled {} replica set {set} from {from} to {to}", if from < to { "up" } else { "down" });
            self.events.normal(&self.deployment.object, "ScalingReplicaSet", message);
        }
    }

    async fn report(&self) -> Result<()> {
        let revision = self.sets.new.as_ref().and_then(|new| new.metadata.annotations.get(revisions::REVISION));
        let revision = revision.filter(|&it| self.deployment.metadata.annotations.get(revisions::REVISION) != Some(it));
        if self.status == self.deployment.status && revision.is_none() {
            return Ok(());
        }
        // Written with the status, the annotation starts no new generation.
        let write = |deployment: &mut Value| {
            deployment.set("status", json!(self.status));
            if let Some(revision) = revision {
                deployment.at("metadata").at("annotations").set(revisions::REVISION, revision.as_str());
            }
        };
        unless_gone(self.context.client.edit_status(&self.deployment.object, write).await)
    }
}
