//! Scales the target of each HorizontalPodAutoscaler by what its pods use.
//!
//! Use changes with no object changing, so each autoscaler is looked at on a timer. A look that finds nothing new writes
//! nothing.

mod decision;
mod history;
mod proposal;
#[cfg(test)]
mod tests;
mod view;

use std::sync::Arc;
use std::time::Duration;

use coracle_api::kind::Subresource;
use coracle_api::subresources::scale;
use coracle_api::{ApiError, Result, unless_gone};
use coracle_cache::Selections;
use coracle_model::json::Json;
use coracle_model::selector::Selector;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{Typed, View};
use coracle_model::{Key, Object, Text, conditions};
use coracle_reconcile::{Context, Next, Queue, Recorder};
use decision::{Decision, Trouble};
use history::History;
use parking_lot::Mutex;
use proposal::Replica;
use rustc_hash::FxHashMap;
use serde_json::Value;
use view::Autoscaler;

const PERIOD: Duration = Duration::from_secs(15);
/// From a change of an autoscaler to the next look, so that what is applied with it is there by then.
const PAUSE: Duration = Duration::from_secs(1);

struct Controller {
    context: Context,
    selections: Selections,
    events: Recorder,
    memories: Mutex<FxHashMap<Key, Memory>>,
}

/// As upstream's, it is lost in a restart.
#[derive(Default)]
struct Memory {
    uid: Text,
    history: History,
    /// Those of the last look, which are not repeated.
    warnings: Vec<(&'static str, String)>,
}

struct Target {
    object: Arc<Object>,
    replicas: i64,
    selector: String,
}

pub fn start(context: &Context) {
    let queue = Queue::default();
    let (changed, world, revision) = (queue.clone(), context.world.clone(), context.client.api().revision());
    context.cache.listen(&[Autoscaler::RESOURCE], move |_, change| {
        let is_same = |previous: &Arc<Object>| previous.view::<Autoscaler>() == change.object.view();
        if change.deleted || !change.previous.as_ref().is_some_and(is_same) {
            // After a restart the nodes need a moment to answer again.
            let wait = if change.object.revision <= revision { PERIOD } else { PAUSE };
            changed.add_at(change.object.key.clone(), time::after(world.now(), wait));
        }
    });
    let controller = Arc::new(Controller {
        context: context.clone(),
        selections: Selections::following(&context.cache, Autoscaler::RESOURCE),
        events: context.recorder("horizontal-pod-autoscaler"),
        memories: Mutex::default(),
    });
    context.run_on_change("horizontal pod autoscaler", queue, move |key| controller.clone().reconcile(key));
}

impl Controller {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let memory = self.memories.lock().remove(&key);
        let Some(autoscaler) = self.context.cache.object(&key).map(Typed::<Autoscaler>::new) else {
            return Ok(Next::OnChange);
        };
        let uid = autoscaler.meta().uid.clone();
        let mut memory = memory.filter(|it| it.uid == uid).unwrap_or_else(|| Memory { uid, ..Memory::default() });
        let now = self.context.world.now();
        let decision = match self.target(&autoscaler).await {
            Ok(target) => self.steer(&autoscaler, &target, &mut memory.history, now).await,
            Err(cause) => Decision::without_target(cause),
        };
        for (reason, message) in decision.warnings.iter().filter(|warning| !memory.warnings.contains(warning)) {
            self.events.warning(&autoscaler.object, *reason, message);
        }
        memory.warnings.clone_from(&decision.warnings);
        self.memories.lock().insert(key, memory);
        let report = |object: &mut Value| write_status(object.at("status"), &decision, now);
        unless_gone(self.context.client.edit_status(&autoscaler.object, report).await)?;
        Ok(Next::At(time::after(now, PERIOD)))
    }

    /// The error is the cause, as upstream words it.
    async fn target(&self, autoscaler: &Typed<Autoscaler>) -> Result<Target, String> {
        let (api, reference) = (self.context.client.api(), &autoscaler.spec.scale_target_ref);
        let (catalog, group) = (api.catalog(), reference.api_version.split_once('/').map_or("", |(group, _)| group));
        let kind = catalog.all().iter().find(|kind| kind.name == reference.kind && kind.group() == group);
        let kind = kind.ok_or_else(|| format!("no matches for kind {:?} in group {group:?}", reference.kind))?;
        if !kind.has(Subresource::Scale) || !kind.namespaced {
            return Err("the server could not find the requested resource".to_owned());
        }
        let key = kind.resource.key(autoscaler.key().namespace.clone(), reference.name.clone());
        let object = self.context.cache.object(&key).ok_or_else(|| ApiError::not_found(&key).to_string())?;
        let scale = api.present(kind, object.clone()).await.and_then(|served| scale::served(kind, &served));
        let scale = scale.map_err(|error| error.to_string())?;
        Ok(Target {
            object,
            replicas: scale["spec"]["replicas"].int(),
            selector: scale["status"]["selector"].text().into(),
        })
    }

    async fn steer(
        &self,
        autoscaler: &Typed<Autoscaler>,
        target: &Target,
        history: &mut History,
        now: Timestamp,
    ) -> Decision {
        let replicas = self.replicas(autoscaler.key(), &target.selector);
        let mut decision = decision::decide(autoscaler, target.replicas, replicas.as_deref(), history, now);
        let Some(desired) = decision.desired.filter(|&desired| desired != target.replicas) else { return decision };
        let resize = |scale: &mut Value| scale.at("spec").set("replicas", desired);
        let message = format!("New size: {desired}; reason: {}", decision.motive);
        match self.context.client.edit_subresource(&target.object, Some(Subresource::Scale), resize).await {
            Ok(_) => {
                history.note_change(desired - target.replicas, now);
                self.events.normal(&autoscaler.object, "SuccessfulRescale", message);
                decision.carried_out(desired);
            }
            Err(error) => decision.failed_to_scale(&message, &error),
        }
        decision
    }

    fn replicas(&self, autoscaler: &Key, selector: &str) -> Result<Vec<Replica>, Trouble> {
        if selector.is_empty() {
            return Err(Trouble::NoSelector);
        }
        let selector = selector.parse::<Selector>().map_err(|cause| Trouble::BadSelector(cause.to_string()))?;
        let pods = self.selections.select(&self.context.cache, autoscaler, &selector);
        let sharers = self.selections.sharers(autoscaler);
        if sharers.len() > 1 {
            return Err(Trouble::SharedPods { selector, sharers });
        }
        Ok(pods.iter().map(|pod| Replica::new(pod, self.context.client.api().pod_usage(pod))).collect())
    }
}

fn write_status(status: &mut Value, decision: &Decision, now: Timestamp) {
    decision.conditions.iter().for_each(|condition| conditions::set(status, condition.clone(), now));
    if let Some(current) = decision.current {
        status.set("currentReplicas", current);
        status.set("currentMetrics", (!decision.metrics.is_empty()).then(|| decision.metrics.clone()));
    }
    if let Some(desired) = decision.desired {
        status.set("desiredReplicas", desired);
        if decision.current != Some(desired) {
            status.set("lastScaleTime", time::format(now));
        }
    }
}
