//! Keeps one pod of a DaemonSet on every node that suits it.

mod manifest;
mod nodes;
mod plan;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::{ApiError, Result, unless_gone};
use coracle_model::json::Json;
use coracle_model::selector::Selector;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{Phase, PodState, Typed, UpdateStrategy, View};
use coracle_model::{Key, Labels, Resource, Text};
use coracle_reconcile::{Context, Next, Queue};
use nodes::Nodes;
use parking_lot::Mutex;
use plan::{Counts, Survey};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::annotations::Annotated;
use crate::family::{Family, Owner};
use crate::history::{History, Revision, Versioned};
use crate::pods::{self, Availability, Pod, PodWriter};
use crate::template::Template;

const LONGEST_PAUSE_SECONDS: i64 = 15 * 60;

#[derive(Default, Deserialize)]
#[serde(default)]
struct DaemonSet {
    metadata: Annotated,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: Selector,
    template: Template,
    min_ready_seconds: i64,
    revision_history_limit: usize,
    update_strategy: UpdateStrategy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    collision_count: Option<i32>,
    #[serde(flatten)]
    counts: Counts,
}

impl View for DaemonSet {
    const RESOURCE: Resource = Resource::DAEMON_SETS;
}

impl Owner for DaemonSet {
    const KIND: &str = "DaemonSet";

    fn selector(&self) -> &Selector {
        &self.spec.selector
    }
}

impl Versioned for DaemonSet {
    const HASH_LABEL: &str = Labels::REVISION;

    fn template(&self) -> &Template {
        &self.spec.template
    }

    fn collisions(&self) -> Option<i32> {
        self.status.collision_count
    }
}

impl DaemonSet {
    /// The API counts the changes of the template.
    fn template_generation(&self) -> Option<&Text> {
        self.metadata.annotations.get("deprecated.daemonset.template.generation")
    }
}

/// Keeps a node that fails each pod at once from being given them in a tight loop.
struct Pause {
    seconds: i64,
    until: Timestamp,
}

struct Controller {
    context: Context,
    family: Family<DaemonSet, PodState>,
    history: History<DaemonSet>,
    nodes: Nodes,
    pods: PodWriter,
    /// By the set's UID, its generation and the node.
    pauses: Mutex<BTreeMap<(Text, i64, Text), Pause>>,
}

pub fn start(context: &Context) {
    let queue = Queue::default();
    let controller = Arc::new(Controller {
        context: context.clone(),
        family: Family::watch(context, &queue),
        history: History::watch(context, &queue),
        nodes: Nodes::watch(context, &queue),
        pods: PodWriter::new(context, "daemonset-controller"),
        pauses: Mutex::default(),
    });
    context.run_on_change("daemon set", queue, move |key| controller.clone().reconcile(key));
}

impl Controller {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let Context { cache, world, .. } = &self.context;
        let set = cache.object(&key).map(Typed::<DaemonSet>::new).filter(|set| !set.meta().is_terminating());
        let Some(set) = set else { return Ok(Next::OnChange) };
        let Some((latest, old)) = self.history.record(&set).await? else { return Ok(Next::OnChange) };
        let hash = latest.meta().labels.get(Labels::REVISION).unwrap_or(latest.name());
        let manifest = manifest::for_any_node(&set, hash);
        let placement =
            coracle_scheduler::Pod::from_template(&key.namespace, &key.name, &manifest).map_err(ApiError::internal)?;
        // A pod that has ended and is being deleted no longer holds its node.
        let pods = self.family.claim(&set, |pod| !(pod.phase.is_finished() && pod.meta().is_terminating())).await?;
        let availability = Availability { min_ready_seconds: set.spec.min_ready_seconds, now: world.now() };
        let survey = Survey { set: &set, hash, availability, sites: self.nodes.sites(&placement, &pods) };

        let mut plan = survey.plan();
        let (ended, retry) = self.clear_ended(&set, plan.ended);
        plan.delete.extend(ended);
        // In this order, the number of pods never passes the surge.
        let deleted = self.pods.delete(&set.object, &plan.delete).await;
        let created =
            self.pods.create(&set.object, plan.create.into_iter().map(|node| manifest::pinned(&manifest, &node))).await;
        self.report(&set, survey.counts()).await?;
        self.history.forget(excess(old, set.spec.revision_history_limit, &pods)).await?;
        pods::rest_after(world, survey.sites.len()).await;
        created.and(deleted).map(|()| retry.into_iter().chain(availability.next_change(&pods)).min().into())
    }

    /// Those of the pods that have ended which may be replaced now, and when the next of the others may.
    fn clear_ended(&self, set: &Typed<DaemonSet>, mut ended: Vec<Pod>) -> (Vec<Pod>, Option<Timestamp>) {
        let (mut pauses, now) = (self.pauses.lock(), self.context.world.now());
        pauses.retain(|_, pause| now < time::after_seconds(pause.until, 2 * LONGEST_PAUSE_SECONDS));
        let mut waits = Vec::new();
        ended.retain(|pod| {
            let whereabouts = format!("daemon pod {} on node {}", pod.key(), pod.node_name);
            if pod.phase == Phase::Succeeded {
                let message = format!("Found succeeded {whereabouts}, will try to delete it");
                self.pods.events.normal(&set.object, "SucceededDaemonPod", message);
                return true;
            }
            let place = (set.meta().uid.clone(), set.meta().generation, pod.node_name.clone());
            let pause = pauses.entry(place).or_insert(Pause { seconds: 0, until: now });
            if now < pause.until {
                waits.push(pause.until);
                return false;
            }
            pause.seconds = (pause.seconds * 2).clamp(1, LONGEST_PAUSE_SECONDS);
            pause.until = time::after_seconds(now, pause.seconds);
            self.pods.events.warning(
                &set.object,
                "FailedDaemonPod",
                format!("Found failed {whereabouts}, will try to kill it"),
            );
            true
        });
        (ended, waits.into_iter().min())
    }

    async fn report(&self, set: &Typed<DaemonSet>, counts: Counts) -> Result<()> {
        let generation = set.meta().generation;
        if counts == set.status.counts && generation == set.status.observed_generation {
            return Ok(());
        }
        let counts = json!(counts);
        let write = |set: &mut Value| {
            counts.members().for_each(|(name, count)| set.at("status").set(name, count.clone()));
            set.at("status").set("observedGeneration", generation);
        };
        unless_gone(self.context.client.edit_status(&set.object, write).await)
    }
}

/// The oldest revisions beyond the limit, but for those that pods still have.
fn excess(old: Vec<Typed<Revision>>, limit: usize, pods: &[Pod]) -> Vec<Typed<Revision>> {
    let is_unused = |revision: &Typed<Revision>| {
        let hash = revision.meta().labels.get(Labels::REVISION);
        pods.iter().all(|pod| pod.meta().labels.get(Labels::REVISION) != hash)
    };
    let count = old.len().saturating_sub(limit);
    old.into_iter().filter(is_unused).take(count).collect()
}
