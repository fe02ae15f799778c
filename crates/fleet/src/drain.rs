//! Empties the node of each Instance that has `status.drain`, through the eviction API.
//!
//! That field is all the state there is. The node's taints follow from it, so they come off with it.

mod ending;
mod marks;

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_api::{ApiError, Reason, Result};
use coracle_model::fleet::{AutoscalerSettings, Drain, DrainReason, Instance, InstanceGroup};
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{PodState, Typed};
use coracle_model::{Object, Resource, Text};
use coracle_reconcile::{Context, Next, Queue, together};
pub use marks::is_marked;
use serde_json::{Value, json};

use crate::instances::node_of;
use crate::reporter::Reporter;
use crate::{PodDetails, metrics};

/// Between tries of an eviction that something other than a budget refuses.
const SECONDS_TO_RETRY: i64 = 10;
/// How long past its grace period a pod is waited for.
const SECONDS_OF_HEADROOM: i64 = 30;

pub async fn begin(context: &Context, instance: &Typed<Instance>, reason: DrainReason) -> Result<()> {
    let drain = json!(Drain { reason, since: context.world.now(), ..Drain::default() });
    let edit = |instance: &mut Value| instance.at("status").set("drain", drain.clone());
    context.client.edit_status(&instance.object, edit).await.map(drop)
}

pub async fn call_off(context: &Context, instance: &Typed<Instance>) -> Result<()> {
    let edit = |instance: &mut Value| {
        instance.at("status").remove("drain");
        // It has to prove unneeded all over again.
        instance.at("status").remove("scaleDown");
    };
    context.client.edit_status(&instance.object, edit).await.map(drop)
}

struct Drains {
    context: Context,
    reporter: Arc<Reporter>,
}

type Pod = Typed<PodState>;

/// Pods that cannot leave yet.
struct Hold<'a> {
    pods: Vec<&'a Pod>,
    blocker: String,
    /// Nothing where only a change of a budget can help.
    retry: Option<Timestamp>,
}

impl<'a> Hold<'a> {
    fn refused(refused: &[(&'a Pod, ApiError)], now: Timestamp) -> Self {
        let only_budgets = refused.iter().all(|(_, error)| error.has_cause("DisruptionBudget"));
        Self {
            pods: refused.iter().map(|(pod, _)| *pod).collect(),
            blocker: refused.first().map(|(pod, error)| blocker(pod, error)).unwrap_or_default(),
            retry: (!only_budgets).then(|| time::after_seconds(now, SECONDS_TO_RETRY)),
        }
    }
}

pub fn start(context: &Context, reporter: Arc<Reporter>) {
    let queue = Queue::<Text>::default();
    let (changed, mut draining) = (queue.clone(), BTreeSet::<Text>::new());
    let resources = [
        Resource::INSTANCES,
        Resource::NODES,
        Resource::PODS,
        Resource::DISRUPTION_BUDGETS,
        Resource::CLUSTERS,
        Resource::INSTANCE_GROUPS,
    ];
    context.cache.listen(&resources, move |_, change| {
        let (object, name) = (&change.object, change.object.name());
        let wake = |node: &Text| draining.get(node).into_iter().for_each(|node| changed.add(node.clone()));
        match object.key.resource {
            Resource::PODS => wake(&object.view::<PodState>().node_name),
            Resource::NODES => wake(name),
            Resource::INSTANCE_GROUPS
                if change.previous.as_ref().is_some_and(|it| it.meta.generation == object.meta.generation) => {}
            Resource::DISRUPTION_BUDGETS | Resource::CLUSTERS | Resource::INSTANCE_GROUPS => {
                draining.iter().for_each(|node| changed.add(node.clone()))
            }
            _ => {
                if change.current().is_some_and(|instance| instance.view::<Instance>().status.drain.is_some()) {
                    draining.insert(name.clone());
                } else {
                    draining.remove(name);
                }
                changed.add(name.clone());
            }
        }
    });
    let drains = Arc::new(Drains { context: context.clone(), reporter });
    context.run("drains", queue, move |name| drains.clone().reconcile(name));
}

impl Drains {
    async fn reconcile(self: Arc<Self>, name: Text) -> Result<Next> {
        let Context { cache, client, .. } = &self.context;
        let instance = cache.get::<Instance>("", &name).filter(|instance| !instance.meta().is_terminating());
        let Some(instance) = instance else { return Ok(Next::OnChange) };
        let (node, settings) = (node_of(cache, &instance), crate::settings(cache));
        // A twin's node keeps the marks of the original's autoscaler, until this one has something to say.
        let is_unjudged = instance.status.drain.is_none() && instance.status.scale_down.is_none();
        if let Some(node) = node.as_ref().filter(|node| !(is_unjudged && cache.rests(&node.object)))
            && marks::follow(client, node, &instance.status, &settings).await?
            && instance.status.drain.as_ref().is_some_and(|drain| drain.reason.is_scale_down())
        {
            self.reporter.events.normal(&node.object, "ScaleDown", "marked the node as toBeDeleted/unschedulable");
        }
        let Some(drain) = &instance.status.drain else { return Ok(Next::OnChange) };
        let group = cache.get::<InstanceGroup>("", &instance.spec.instance_group);
        let is_autoscaled = settings.enabled && group.is_some_and(|group| group.spec.is_autoscaled());
        if instance.meta().controller().is_none() || (drain.reason.is_scale_down() && !is_autoscaled) {
            // No group is left to delete it, or no autoscaler to want that.
            call_off(&self.context, &instance).await?;
        } else if node.is_none() {
            self.note(&instance, Drain { done: true, ..drain.clone() }).await?;
        } else if !drain.done {
            return self.advance(&instance, drain, &settings).await.map(Next::from);
        }
        Ok(Next::OnChange)
    }

    /// Returns when to look again, if nothing changes before.
    async fn advance(
        &self,
        instance: &Typed<Instance>,
        drain: &Drain,
        settings: &AutoscalerSettings,
    ) -> Result<Option<Timestamp>> {
        let (now, is_scale_down) = (self.context.world.now(), drain.reason.is_scale_down());
        let (start, due) = (first_eviction(drain), self.pods_to_leave(instance.name(), drain));
        if now < start && (is_scale_down || !due.is_empty()) {
            return Ok(Some(start));
        }
        let staying = || due.iter().filter(|pod| !pod.meta().is_terminating());
        let outcomes = together(staying().map(|pod| self.evict(&pod.object, is_scale_down, settings))).await;
        // A daemon that cannot be evicted simply goes with its node.
        let refused = staying().zip(outcomes).filter(|(pod, _)| !pod.object.view::<PodDetails>().is_daemon);
        let refused: Vec<_> = refused.filter_map(|(pod, outcome)| Some((pod, outcome.err()?))).collect();

        if !refused.is_empty() {
            return self.hold(instance, drain, Hold::refused(&refused, now), settings).await;
        }
        let left = self.pods_to_leave(instance.name(), drain);
        let is_awaited = |pod: &&Pod| pod.meta().is_terminating() || !staying().any(|it| it.key() == pod.key());
        let Some(patience) = left.iter().filter(is_awaited).map(|pod| patience_for(pod).unwrap_or(now)).min() else {
            return self.end(instance, drain, settings).await;
        };
        self.note(instance, Drain { blocker: Text::default(), ..drain.clone() }).await.map(|()| Some(patience))
    }

    /// Says what the drain waits for, or gives up a scale-down that has waited too long.
    async fn hold(
        &self,
        instance: &Typed<Instance>,
        drain: &Drain,
        hold: Hold<'_>,
        settings: &AutoscalerSettings,
    ) -> Result<Option<Timestamp>> {
        let deadline = time::after(first_eviction(drain), settings.max_pod_eviction_time);
        let deadline = drain.reason.is_scale_down().then_some(deadline);
        if deadline.is_some_and(|deadline| deadline <= self.context.world.now()) {
            return self.give_up(instance, &hold).await.map(|()| None);
        }
        self.note(instance, Drain { blocker: hold.blocker.into(), ..drain.clone() }).await?;
        Ok(deadline.into_iter().chain(hold.retry).min())
    }

    /// The workloads or, once they have gone, the daemons that are to be evicted.
    fn pods_to_leave(&self, node: &str, drain: &Drain) -> Vec<Pod> {
        let now = self.context.world.now();
        let mut pods = self.context.cache.pods_on(node);
        pods.retain(|pod| {
            // A later one ignores the taint, so it would come back as often as it was evicted. See `ending`.
            let is_original = pod.object.view::<PodDetails>().created < first_eviction(drain);
            is_original && !pod.phase.is_finished() && patience_for(pod).is_none_or(|patience| now < patience)
        });
        let (mut daemons, workloads): (Vec<_>, _) =
            pods.into_iter().partition(|pod| pod.object.view::<PodDetails>().belongs_to_node());
        daemons.retain(|pod| {
            let details = pod.object.view::<PodDetails>();
            !details.is_mirror && details.evict_daemon.unwrap_or(drain.reason == DrainReason::Underutilized)
        });
        if workloads.is_empty() { daemons } else { workloads }
    }

    async fn evict(&self, pod: &Arc<Object>, is_scale_down: bool, settings: &AutoscalerSettings) -> Result<()> {
        let grace = pod.view::<PodDetails>().grace_seconds.min(settings.max_graceful_termination_sec);
        match self.context.client.evict_with_grace(pod, is_scale_down.then_some(grace)).await {
            Ok(()) if is_scale_down => {
                self.reporter.events.normal(pod, "ScaleDown", "deleting pod for node scale down");
                metrics::count(&self.reporter.metrics.evicted_pods, "eviction_result", "succeeded");
                Ok(())
            }
            Err(error) if error.reason == Reason::NotFound => Ok(()),
            outcome => outcome,
        }
    }

    /// Records progress, unless the drain has been called off or begun anew meanwhile.
    async fn note(&self, instance: &Typed<Instance>, drain: Drain) -> Result<()> {
        if instance.status.drain.as_ref() == Some(&drain) {
            return Ok(());
        }
        let drain = json!(drain);
        let edit = |instance: &mut Value| {
            if ["reason", "since"].iter().all(|field| instance["status"]["drain"][field] == drain[field]) {
                instance.at("status").set("drain", drain.clone());
            }
        };
        self.context.client.edit_status(&instance.object, edit).await.map(drop)
    }

    async fn give_up(&self, instance: &Typed<Instance>, hold: &Hold<'_>) -> Result<()> {
        let Context { cache, client, world } = &self.context;
        if let Some(group) = cache.get::<InstanceGroup>("", &instance.spec.instance_group) {
            let now = time::format(world.now());
            let edit = |group: &mut Value| group.at("status").at("autoscaler").set("lastScaleDownFailure", now.clone());
            client.edit_status(&group.object, edit).await?;
        }
        call_off(&self.context, instance).await?;
        let Reporter { events, metrics, .. } = &*self.reporter;
        for pod in &hold.pods {
            events.warning(&pod.object, "ScaleDownFailed", "failed to delete pod for ScaleDown");
            metrics::count(&metrics.evicted_pods, "eviction_result", "failed");
        }
        if let Some(node) = node_of(cache, instance) {
            let message = format!("failed to drain the node, aborting ScaleDown: {}", hold.blocker);
            events.warning(&node.object, "ScaleDownFailed", message);
        }
        Ok(())
    }
}

/// A little after the taint, so that bindings in flight have landed.
fn first_eviction(drain: &Drain) -> Timestamp {
    time::after_seconds(drain.since, if drain.reason.is_scale_down() { 5 } else { 1 })
}

/// Until when a terminating pod is waited for.
fn patience_for(pod: &Pod) -> Option<Timestamp> {
    Some(time::after_seconds(pod.meta().deletion_timestamp?, SECONDS_OF_HEADROOM))
}

fn blocker(pod: &Pod, error: &ApiError) -> String {
    let cause = error.details["causes"][0]["message"].as_str().unwrap_or(&error.message);
    format!("pod {} cannot be evicted: {cause}", pod.key())
}
