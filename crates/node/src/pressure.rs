//! What a node does when its pods use more memory than it has for them: it evicts some, and turns others away.

use std::cmp::Reverse;
use std::sync::Arc;

use coracle_api::Result;
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{Taint, TaintEffect};
use coracle_model::{Object, Quantity, QuantityFormat, Text, conditions};
use coracle_scheduler::{Pod, Resources};
use serde_json::{Value, json};

use crate::Agent;
use crate::host::Host;
use crate::pod::Workload;

/// The `reason` in the status of a pod that is evicted or turned away.
pub const EVICTED: &str = "Evicted";
/// An evicted pod does not get its own grace period.
pub const GRACE_SECONDS: i64 = 1;
/// The condition outlasts the shortage by this long, so that it does not flap.
const TRANSITION_SECONDS: i64 = 300;
const CRITICAL_PRIORITY: i32 = 2_000_000_000;

/// Until when a node reports MemoryPressure.
#[derive(Default)]
pub struct Pressure(Option<Timestamp>);

impl Pressure {
    pub fn note_shortage(&mut self, now: Timestamp) {
        self.0 = Some(time::after_seconds(now, TRANSITION_SECONDS));
    }

    pub fn holds(&self, now: Timestamp) -> bool {
        self.0.is_some_and(|until| now < until)
    }
}

pub fn is_short(host: &Host) -> bool {
    let used = host.memory_in_use();
    host.allocatable.get(Resources::MEMORY).is_some_and(|allocatable| used > *allocatable)
}

/// Whether a node under pressure refuses this pod.
pub fn turns_away(object: &Object, pod: &Pod) -> bool {
    let is_tolerant = Taint::new(Taint::MEMORY_PRESSURE, TaintEffect::NoSchedule).is_tolerated_by(&pod.tolerations);
    pod.priority < CRITICAL_PRIORITY && !is_tolerant && object.to_value()["status"]["qosClass"] == "BestEffort"
}

/// Marks the pod that goes first, which its next pass then stops. Returns whether a pod is on its way out.
pub async fn relieve(agent: &Agent, host: &Host, node: &Arc<Object>, now: Timestamp) -> Result<bool> {
    let pods = agent.context.cache.pods_on(&host.name).into_iter().filter(|pod| !pod.phase.is_finished());
    let tenants: Vec<_> = pods.map(|pod| Tenant::of(agent, host, pod.object)).collect();
    if tenants.iter().any(|tenant| tenant.workload.is_evicted()) {
        return Ok(true);
    }
    host.events.warning(node, "EvictionThresholdMet", "Attempting to reclaim memory");
    let Some(victim) = tenants.iter().filter(|tenant| tenant.may_go()).min_by_key(|tenant| tenant.rank()) else {
        return Ok(false);
    };
    let message = victim.explanation(host);
    let mark = |pod: &mut Value| {
        // It may have finished since it was read.
        pod.at("metadata").set("resourceVersion", victim.object.revision.to_string());
        let condition = json!({
            "type": "DisruptionTarget", "status": "True", "observedGeneration": victim.object.meta.generation,
            "reason": "TerminationByKubelet", "message": message,
        });
        let status = pod.at("status");
        status.set("reason", EVICTED);
        status.set("message", message.as_str());
        conditions::set(status, condition, now);
    };
    agent.context.client.edit_status(&victim.object, mark).await?;
    host.events.warning(&victim.object, EVICTED, message);
    Ok(true)
}

struct Tenant {
    object: Arc<Object>,
    workload: Workload,
    pod: Pod,
    /// By container.
    memory: Vec<(Text, Quantity)>,
}

impl Tenant {
    fn of(agent: &Agent, host: &Host, object: Arc<Object>) -> Self {
        let workload: Workload = object.parse();
        let usage = agent.usage_in(host, &object, &workload, &workload.status).into_iter();
        let memory = usage.map(|(name, usage)| (name, usage.memory)).collect();
        Self { pod: Pod::from_object(&object), object, workload, memory }
    }

    fn may_go(&self) -> bool {
        !self.memory.is_empty() && self.pod.priority < CRITICAL_PRIORITY && self.workload.mirrored_uid().is_none()
    }

    /// First those that use more than they request, then the lowest priority, then the largest excess.
    fn rank(&self) -> impl Ord + use<> {
        let used = self.memory.iter().fold(0_i64, |sum, (_, used)| sum.saturating_add(used.units()));
        let excess = used.saturating_sub(self.pod.requests.memory);
        (excess <= 0, self.pod.priority, Reverse(excess))
    }

    fn explanation(&self, host: &Host) -> String {
        let bytes = |amount: Quantity| Quantity::new(amount.units(), QuantityFormat::Binary);
        let [capacity, allocatable] =
            [&host.capacity, &host.allocatable].map(|it| it.get(Resources::MEMORY).copied().unwrap_or_default());
        let threshold = bytes(capacity - allocatable);
        let available = bytes(capacity - host.memory_in_use());
        let mut message =
            format!("The node was low on resource: memory. Threshold quantity: {threshold}, available: {available}. ");
        for (_, container) in self.workload.containers() {
            let request = container.resources.requests.get(Resources::MEMORY).copied().unwrap_or_default();
            if let Some((name, used)) =
                self.memory.iter().find(|(name, used)| *name == container.name && *used > request)
            {
                let used = bytes(*used);
                message += &format!(
                    "Container {name} was using {used}, request is {request}, has larger consumption of memory. "
                );
            }
        }
        message
    }
}
