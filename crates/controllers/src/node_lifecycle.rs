//! Notices nodes that fall silent, and turns every node's conditions into taints.

mod pulse;
mod taints;
#[cfg(test)]
mod tests;
mod zones;

use std::sync::Arc;

use coracle_api::Result;
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{NodeState, Typed};
use coracle_model::{Resource, Text, conditions};
use coracle_reconcile::{Context, Next, Queue, Recorder};
use parking_lot::Mutex;
pub use pulse::Pulses;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use zones::Zones;

use crate::writes::write_all;

/// How long a node may be silent, and how long one may take to report for the first time.
const GRACE_SECONDS: i64 = 50;
const STARTUP_GRACE_SECONDS: i64 = 60;
const FELL_SILENT: &str = "NodeStatusUnknown";
/// The conditions that only a kubelet can vouch for.
const REPORTED: [&str; 4] = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"];
/// Labels, each with the older name under which it is repeated.
const RENAMED_LABELS: [(&str, &str); 2] =
    [("kubernetes.io/arch", "beta.kubernetes.io/arch"), ("kubernetes.io/os", "beta.kubernetes.io/os")];

type Node = Typed<NodeState>;

struct Controller {
    context: Context,
    pulses: Pulses,
    zones: Arc<Mutex<Zones>>,
    events: Recorder,
    /// Each node as it was when last dealt with.
    known: Mutex<FxHashMap<Text, Node>>,
}

pub fn start(context: &Context) -> Pulses {
    let queue = Queue::default();
    let (pulses, zones, names) = (Pulses::watch(context), pace_zones(context, queue.clone()), queue.clone());
    context.cache.listen(&[Resource::NODES], move |_, change| names.add(change.object.name().clone()));
    let events = context.recorder("node-controller");
    let controller = Arc::new(Controller {
        context: context.clone(),
        pulses: pulses.clone(),
        zones,
        events,
        known: Mutex::default(),
    });
    context.run("node lifecycle", queue, move |name| controller.clone().reconcile(name));
    pulses
}

/// Keeps count of each zone's nodes, and queues a failed node when its turn to be emptied comes.
fn pace_zones(context: &Context, nodes: Queue<Text>) -> Arc<Mutex<Zones>> {
    let (zones, turns) = (Arc::<Mutex<Zones>>::default(), Queue::default());
    let (counted, due, world) = (zones.clone(), turns.clone(), context.world.clone());
    context.cache.listen(&[Resource::NODES], move |_, change| {
        let node = change.current().cloned().map(Typed::new);
        if counted.lock().note(change.object.name(), node.as_ref(), world.now()) {
            due.add(());
        }
    });
    let (paced, world) = (zones.clone(), context.world.clone());
    context.run("zone eviction pace", turns, move |()| {
        let (changed, next) = paced.lock().take_turns(world.now());
        changed.into_iter().for_each(|name| nodes.add(name));
        std::future::ready(Ok(next.into()))
    });
    zones
}

impl Controller {
    async fn reconcile(self: Arc<Self>, name: Text) -> Result<Next> {
        let Some(mut node) = self.context.cache.get::<NodeState>("", &name) else {
            if let Some(gone) = self.known.lock().remove(&name) {
                let message = format!("Node {name} event: Removing Node {name} from Controller");
                self.events.normal(&gone.object, "RemovingNode", message);
            }
            return Ok(Next::OnChange);
        };
        let mut deadline = self.deadline(&node);
        // A twin's node stays as it was found, unless it was ready and then falls silent.
        if self.context.cache.rests(&node.object) && !(node.is_ready() && deadline <= Some(self.context.world.now())) {
            let next = deadline.filter(|_| node.is_ready());
            self.known.lock().insert(name, node);
            return Ok(next.into());
        }
        if deadline.take_if(|deadline| *deadline <= self.context.world.now()).is_some() {
            node = self.mark_unknown(&node).await?;
        }
        self.align(&node).await?;
        let was_ready = self.known.lock().get(&name).map(|known| known.is_ready());
        // A kubelet that says that its node is not ready still speaks for its pods.
        let is_lost = was_ready == Some(true) && node.condition("Ready").is_some_and(|it| it.reason == FELL_SILENT);
        if is_lost || was_ready.is_none() && node.condition("Ready").is_some_and(|ready| !ready.is_true()) {
            self.mark_pods_not_ready(&name).await?;
        }
        match was_ready {
            None => self.events.normal(
                &node.object,
                "RegisteredNode",
                format!("Node {name} event: Registered Node {name} in Controller"),
            ),
            Some(_) if is_lost => {
                self.events.normal(&node.object, "NodeNotReady", format!("Node {name} status is now: NodeNotReady"))
            }
            Some(_) => {}
        }
        self.known.lock().insert(name, node);
        Ok(deadline.into())
    }

    /// When the node counts as lost, unless it is heard from.
    fn deadline(&self, node: &Node) -> Option<Timestamp> {
        let grace = if node.condition("Ready").is_some() { GRACE_SECONDS } else { STARTUP_GRACE_SECONDS };
        let (pulse, Context { cache, world, .. }) = (self.pulses.last(node.name())?, &self.context);
        // Another process beats for a node that is no Instance, and cannot keep up with a clock that is advanced.
        let is_own = cache.object(&Resource::INSTANCES.key("", node.name().clone())).is_some();
        Some(time::after_seconds(if is_own { pulse.at } else { pulse.but_for_skips(world) }, grace))
    }

    async fn mark_unknown(&self, node: &Node) -> Result<Node> {
        let (now, revision) = (self.context.world.now(), node.object.revision);
        let mark = |node: &mut Value| {
            // The node may be reporting at this very moment.
            node.at("metadata").set("resourceVersion", revision.to_string());
            for name in REPORTED {
                let (reason, message, heartbeat) = match conditions::find(&node["status"], name) {
                    Some(known) if known["status"] == "Unknown" => continue,
                    Some(known) => (FELL_SILENT, "Kubelet stopped posting node status.", &known["lastHeartbeatTime"]),
                    None => (
                        "NodeStatusNeverUpdated",
                        "Kubelet never posted node status.",
                        &node["metadata"]["creationTimestamp"],
                    ),
                };
                let unknown = json!({"type": name, "status": "Unknown", "reason": reason, "message": message, "lastHeartbeatTime": heartbeat});
                conditions::set(node.at("status"), unknown, now);
            }
        };
        self.context.client.edit_status(&node.object, mark).await.map(Typed::new)
    }

    /// Brings the node's taints into line with its conditions, and its older labels with the newer.
    async fn align(&self, node: &Node) -> Result<()> {
        let labels = &node.meta().labels;
        let stale = RENAMED_LABELS.iter().filter_map(|&(name, older)| Some((older, labels.get(name)?)));
        let stale: Vec<_> = stale.filter(|&(older, value)| labels.get(older) != Some(value)).collect();
        let may_evict = self.zones.lock().may_evict(node);
        let taints = taints::due(node, may_evict, self.context.world.now());
        if stale.is_empty() && taints == node.spec.taints {
            return Ok(());
        }
        let edit = |latest: &mut Value| {
            // Taints are one list, which others edit too.
            latest.at("metadata").set("resourceVersion", node.object.revision.to_string());
            latest.at("spec").set("taints", json!(taints));
            stale.iter().for_each(|(older, value)| latest.at("metadata").at("labels").set(older, value.as_str()));
        };
        self.context.client.edit(&node.object, edit).await.map(drop)
    }

    async fn mark_pods_not_ready(&self, node: &str) -> Result<()> {
        let Context { cache, client, world } = &self.context;
        let mark = |pod: &mut Value| {
            if let Some(mut ready) = conditions::find(&pod["status"], "Ready").cloned() {
                ready.set("status", "False");
                conditions::set(pod.at("status"), ready, world.now());
            }
        };
        let mut pods = cache.pods_on(node);
        pods.retain(|pod| pod.ready);
        write_all(pods.iter().map(|pod| client.edit_status(&pod.object, mark))).await?;
        pods.iter().for_each(|pod| self.events.warning(&pod.object, "NodeNotReady", "Node is not ready"));
        Ok(())
    }
}
