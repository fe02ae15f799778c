//! Deletes the pods on a node whose `NoExecute` taints they do not tolerate, or no longer do.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use coracle_api::{Result, unless_gone};
use coracle_cache::{Cache, Change};
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{Condition, NodeState, PodState, Taint, TaintEffect, Toleration};
use coracle_model::{Key, Object, Resource, Text, conditions};
use coracle_reconcile::{Context, Next, Queue, Recorder};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::{Value, json};

const REASON: &str = "DeletionByTaintManager";
const EVENT_REASON: &str = "TaintManagerEviction";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tenant {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    tolerations: Vec<Toleration>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

struct Controller {
    context: Context,
    queue: Queue,
    events: Recorder,
    state: Mutex<State>,
}

/// It is empty in a healthy cluster.
#[derive(Default)]
struct State {
    tainted: FxHashMap<Text, Tainted>,
    countdowns: FxHashMap<Key, Countdown>,
    has_started: bool,
}

struct Tainted {
    taints: Vec<Taint>,
    /// When it was tainted, if that was before this process began and the taints say.
    inherited_since: Option<Timestamp>,
}

struct Countdown {
    pod: Arc<Object>,
    deadline: Timestamp,
}

pub fn start(context: &Context) {
    let events = context.recorder("taint-eviction-controller");
    let controller =
        Arc::new(Controller { context: context.clone(), queue: Queue::default(), events, state: Mutex::default() });
    // The cache outlives the controller, which holds it.
    let listener = Arc::downgrade(&controller);
    context.cache.listen(&[Resource::NODES, Resource::PODS], move |cache, change| {
        let Some(controller) = listener.upgrade() else { return };
        match change.object.key.resource {
            Resource::NODES => controller.hear_of_node(cache, change),
            _ => controller.hear_of_pod(&change.object),
        }
    });
    controller.state.lock().has_started = true;
    context.run("taint eviction", controller.queue.clone(), move |key| controller.clone().reconcile(key));
}

impl Controller {
    fn hear_of_node(&self, cache: &Cache, change: &Change) {
        let (name, node) = (change.object.name(), change.object.view::<NodeState>());
        let evicting = node.spec.taints.iter().filter(|it| it.effect == TaintEffect::NoExecute && !change.deleted);
        let (taints, mut state) = (Vec::from_iter(evicting.cloned()), self.state.lock());
        if state.tainted.get(name).map_or(&[][..], |known| &known.taints) == taints {
            // A twin's node has spared its pods until now.
            if !taints.is_empty() && change.previous.as_ref().is_some_and(|previous| cache.rests(previous)) {
                cache.pods_on(name).iter().for_each(|pod| self.queue.add(pod.key().clone()));
            }
            return;
        }
        if taints.is_empty() {
            state.tainted.remove(name);
        } else {
            // One without a time may be the latest, so its pods get their whole time again.
            let times: Option<Vec<_>> = taints.iter().map(|taint| taint.time_added).collect();
            let inherited_since = times.filter(|_| !state.has_started).and_then(|times| times.into_iter().max());
            state.tainted.insert(name.clone(), Tainted { taints, inherited_since });
        }
        cache.pods_on(name).iter().for_each(|pod| self.queue.add(pod.key().clone()));
    }

    fn hear_of_pod(&self, pod: &Object) {
        if self.state.lock().tainted.contains_key(&pod.view::<PodState>().node_name) {
            self.queue.add(pod.key.clone());
        }
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let (pod, now) = (self.context.cache.object(&key), self.context.world.now());
        let due = pod.and_then(|pod| Some(Countdown { deadline: self.deadline(&pod, now)?, pod }));
        let running = self.state.lock().countdowns.remove(&key);
        let is_same_pod = |it: &Countdown| due.as_ref().is_some_and(|due| due.pod.meta.uid == it.pod.meta.uid);
        if let Some(cancelled) = running.as_ref().filter(|it| !is_same_pod(it) && it.deadline > now) {
            self.events.normal(&cancelled.pod, EVENT_REASON, format!("Cancelling deletion of Pod {key}"));
        }
        let running = running.filter(is_same_pod);
        let Some(Countdown { pod, deadline }) = due else { return Ok(Next::OnChange) };
        // As upstream, a countdown is not moved by a later taint or toleration, unless that leaves no time at all.
        let deadline = running.filter(|_| deadline > now).map_or(deadline, |running| running.deadline);
        self.state.lock().countdowns.insert(key.clone(), Countdown { pod: pod.clone(), deadline });
        if deadline > now {
            return Ok(Next::At(deadline));
        }
        unless_gone(self.evict(&pod, now).await)?;
        self.state.lock().countdowns.remove(&key);
        Ok(Next::OnChange)
    }

    /// When a countdown that begins now would end. Nothing for a pod that may stay, or has been evicted.
    fn deadline(&self, pod: &Object, now: Timestamp) -> Option<Timestamp> {
        let cache = &self.context.cache;
        let host = || cache.object(&Resource::NODES.key("", pod.view::<PodState>().node_name.clone()));
        if cache.imported().is_some_and(|it| it.has(&pod.meta.uid)) && host().is_some_and(|node| cache.rests(&node)) {
            return None;
        }
        let Tenant { spec, status } = pod.parse();
        let condition = |name| Condition::find(&status.conditions, name);
        if pod.meta.is_terminating() && condition("DisruptionTarget").is_some_and(|it| it.reason == REASON) {
            return None;
        }
        let state = self.state.lock();
        let node = state.tainted.get(&pod.view::<PodState>().node_name)?;
        let patience = |taint: &Taint| {
            let toleration = spec.tolerations.iter().find(|toleration| toleration.tolerates(taint));
            toleration.map_or(Some(0), |toleration| toleration.toleration_seconds)
        };
        let seconds = node.taints.iter().filter_map(patience).min()?;
        let bound = condition("PodScheduled").and_then(|it| it.last_transition_time).or(pod.meta.creation_timestamp);
        let since = node.inherited_since.map_or(now, |tainted| tainted.max(bound.unwrap_or(now)).min(now));
        Some(time::after_seconds(since, seconds))
    }

    /// No disruption budget is asked.
    async fn evict(&self, pod: &Arc<Object>, now: Timestamp) -> Result<()> {
        let mark = |latest: &mut Value| {
            let condition = json!({
                "type": "DisruptionTarget", "status": "True", "observedGeneration": pod.meta.generation,
                "reason": REASON, "message": "Taint manager: deleting due to NoExecute taint",
            });
            conditions::set(latest.at("status"), condition, now);
        };
        self.context.client.edit_status(pod, mark).await?;
        self.events.normal(pod, EVENT_REASON, format!("Marking for deletion Pod {}", pod.key));
        self.context.client.delete(pod).await.map(drop)
    }
}
