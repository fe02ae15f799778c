//! Works out how many evictions each PodDisruptionBudget allows.

mod coverage;
mod false_alarms;
mod scale;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::{Result, unless_gone};
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{DisruptionBudget, IntOrPercent, Typed};
use coracle_model::{Key, Text, conditions};
use coracle_reconcile::{Context, Next, Queue, Recorder};
use coverage::Coverage;
use serde_json::{Value, json};

use crate::pods::{self, Pod};

/// How long a pod whose eviction was granted counts as lost, should its deletion never come.
const SECONDS_TO_DELETE: i64 = 120;

struct Demand {
    expected: i64,
    healthy: i64,
}

struct Controller {
    context: Context,
    coverage: Coverage,
    events: Recorder,
}

pub fn start(context: &Context) {
    let queue = Queue::default();
    let events = context.recorder("controllermanager");
    let coverage = Coverage::watch(context, &queue, events.clone());
    let controller = Arc::new(Controller { context: context.clone(), coverage, events });
    context.run_on_change("disruption", queue, move |key| controller.clone().reconcile(key));
    false_alarms::start(context);
}

impl Controller {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let Context { cache, world, .. } = &self.context;
        let Some(budget) = cache.object(&key).map(Typed::<DisruptionBudget>::new) else { return Ok(Next::OnChange) };
        let pods = self.coverage.pods_of(&key);
        if pods.is_empty() {
            self.events.normal(&budget.object, "NoPods", "No matching pods found");
        }
        let disrupted = self.still_disrupted(&budget, &pods);
        let next = match self.demand(&budget, &pods) {
            Ok(Demand { expected, healthy: desired }) => {
                let is_healthy =
                    |pod: &&Pod| pod.ready && !pod.meta().is_terminating() && !disrupted.contains_key(pod.name());
                let healthy = pods.iter().filter(is_healthy).count() as i64;
                let allowed = if expected > 0 { (healthy - desired).max(0) } else { 0 };
                let status = json!({
                    "currentHealthy": healthy, "desiredHealthy": desired, "expectedPods": expected, "disruptionsAllowed": allowed,
                    "disruptedPods": disrupted, "observedGeneration": budget.meta().generation,
                });
                self.report(&budget, &status, if allowed > 0 { "SufficientPods" } else { "InsufficientPods" }, "")
                    .await?;
                disrupted.values().min().map(|&granted| time::after_seconds(granted, SECONDS_TO_DELETE))
            }
            Err(cause) => {
                let message = format!("Failed to calculate the number of expected pods: {cause}");
                self.events.warning(&budget.object, "CalculateExpectedPodCountFailed", message);
                let status = json!({"disruptionsAllowed": 0, "observedGeneration": budget.status.observed_generation});
                self.report(&budget, &status, "SyncFailed", &cause).await?;
                None
            }
        };
        pods::rest_after(world, pods.len()).await;
        Ok(next.into())
    }

    fn demand(&self, budget: &Typed<DisruptionBudget>, pods: &[Pod]) -> Result<Demand, String> {
        let scale = || {
            if pods.iter().any(|pod| pod.meta().controller().is_none()) {
                let message = "Some selected pods have no controller, so their expected number is unknown: give .spec.minAvailable as an integer";
                self.events.warning(&budget.object, "UnmanagedPods", message);
            }
            scale::of_controllers(&self.context, pods)
        };
        match (&budget.spec.max_unavailable, &budget.spec.min_available) {
            (Some(unavailable), _) => scale()
                .map(|expected| Demand { expected, healthy: (expected - unavailable.of_rounded_up(expected)).max(0) }),
            (None, Some(IntOrPercent::Int(healthy))) => Ok(Demand { expected: pods.len() as i64, healthy: *healthy }),
            (None, Some(share)) => scale().map(|expected| Demand { expected, healthy: share.of_rounded_up(expected) }),
            (None, None) => Ok(Demand { expected: 0, healthy: 0 }),
        }
    }

    /// The pods whose eviction was granted, and whose deletion may yet come.
    fn still_disrupted(&self, budget: &Typed<DisruptionBudget>, pods: &[Pod]) -> BTreeMap<Text, Timestamp> {
        let mut disrupted = BTreeMap::new();
        for pod in pods.iter().filter(|pod| !pod.meta().is_terminating()) {
            let Some(&Some(granted)) = budget.status.disrupted_pods.get(pod.name()) else { continue };
            if self.context.world.now() < time::after_seconds(granted, SECONDS_TO_DELETE) {
                disrupted.insert(pod.name().clone(), granted);
            } else {
                let message = format!("Pod was expected by PDB {} to be deleted but it wasn't", budget.key());
                self.events.warning(&pod.object, "NotDeleted", message);
            }
        }
        disrupted
    }

    async fn report(
        &self,
        budget: &Typed<DisruptionBudget>,
        members: &Value,
        reason: &str,
        message: &str,
    ) -> Result<()> {
        let condition = json!({
            "type": "DisruptionAllowed", "status": if members["disruptionsAllowed"] == 0 { "False" } else { "True" },
            "reason": reason, "message": message, "observedGeneration": members["observedGeneration"],
        });
        let write = |latest: &mut Value| {
            // An eviction that was granted since the budget was read must not be forgotten.
            latest.at("metadata").set("resourceVersion", budget.object.revision.to_string());
            members.members().for_each(|(name, value)| latest.at("status").set(name, value.clone()));
            conditions::set(latest.at("status"), condition.clone(), self.context.world.now());
        };
        unless_gone(self.context.client.edit_status(&budget.object, write).await)
    }
}
