//! Takes back the `DisruptionTarget` condition of a pod whose deletion never came.

use coracle_api::{Result, unless_gone};
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::Condition;
use coracle_model::{Key, Object, Resource, conditions};
use coracle_reconcile::{Context, Next, Queue};
use serde::Deserialize;
use serde_json::{Value, json};

use super::SECONDS_TO_DELETE;

const DISRUPTION_TARGET: &str = "DisruptionTarget";
/// A kubelet ends a pod without deleting it.
const BY_KUBELET: &str = "TerminationByKubelet";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Conditioned {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

pub fn start(context: &Context) {
    let (queue, shared) = (Queue::default(), context.clone());
    let pods = queue.clone();
    context.cache.listen(&[Resource::PODS], move |_, change| {
        if let Some(expiry) = change.current().and_then(|pod| expiry(pod)) {
            pods.add_at(change.object.key.clone(), expiry);
        }
    });
    context.run_on_change("disruption target", queue, move |key| reconcile(shared.clone(), key));
}

fn expiry(pod: &Object) -> Option<Timestamp> {
    // Few pods have the condition, and looking for its name is far quicker than parsing.
    if pod.meta.is_terminating() || !str::from_utf8(pod.body()).is_ok_and(|json| json.contains(DISRUPTION_TARGET)) {
        return None;
    }
    let conditions = pod.parse::<Conditioned>().status.conditions;
    let alarm = Condition::find(&conditions, DISRUPTION_TARGET).filter(|it| it.is_true() && it.reason != BY_KUBELET)?;
    Some(time::after_seconds(alarm.last_transition_time.unwrap_or_default(), SECONDS_TO_DELETE))
}

async fn reconcile(context: Context, key: Key) -> Result<Next> {
    let Some(pod) = context.cache.object(&key) else { return Ok(Next::OnChange) };
    let (mut expiry, now) = (expiry(&pod), context.world.now());
    if expiry.take_if(|expiry| *expiry <= now).is_some() {
        let clear = |latest: &mut Value| {
            latest.at("metadata").set("resourceVersion", pod.revision.to_string());
            let calm = json!({"type": DISRUPTION_TARGET, "status": "False", "observedGeneration": pod.meta.generation});
            conditions::set(latest.at("status"), calm, now);
        };
        unless_gone(context.client.edit_status(&pod, clear).await)?;
    }
    Ok(expiry.into())
}
