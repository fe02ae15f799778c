//! Why a node is not ready, why its drain does not end, and why the autoscaler keeps it.

mod drain;
mod scale_down;

use std::sync::Arc;

use coracle_model::faults::NodeFault;
use coracle_model::views::{Condition, NodeState, Typed};
use coracle_model::{Object, Resource};
pub use drain::{cordon, drain};
pub use scale_down::{Keepers, is_freed};

use super::action::{Action, shell};
use super::prose;
use super::stage::{PATIENCE_SECONDS, Stage};
use super::trouble::{Cause, Lead, Trouble};

/// A condition that is bad when it is true has one of these in its type. Others, such as `KernelReady`, are good then.
const BAD_WORDS: [&str; 9] =
    ["Pressure", "Unavailable", "Deadlock", "Readonly", "ReadOnly", "Frequent", "Corrupt", "Problem", "Shutdown"];
/// What a kubelet says when it is not ready, and what that means.
const HINTS: [(&str, &str); 3] = [
    (
        "NetworkPluginNotReady",
        "No network plugin has set itself up there: look at the pod of its DaemonSet on this node",
    ),
    ("PLEG", "The container runtime answers too slowly"),
    ("runtime is down", "The container runtime does not run"),
];

fn ailments(node: &NodeState) -> impl Iterator<Item = &Condition> {
    node.status.conditions.iter().filter(|it| it.is_true() && BAD_WORDS.iter().any(|word| it.r#type.contains(word)))
}

pub fn is_unwell(node: &NodeState) -> bool {
    !node.is_ready() || ailments(node).next().is_some()
}

pub fn examine(stage: &mut Stage, object: &Arc<Object>) -> Option<Trouble> {
    let node = Typed::<NodeState>::new(object.clone());
    if !node.is_ready() {
        return Some(Trouble::new("not ready", not_ready(stage, &node)));
    }
    let ailment = |it: &Condition| {
        let message =
            format!("node {} reports {} ({}): {}", node.name(), it.r#type, it.reason, prose::quoted(&it.message));
        Lead::from(Cause::new(node.key(), "NodeCondition", message).at(format!("status.conditions[{}]", it.r#type)))
    };
    let mut leads = Vec::from_iter(ailments(&node).map(ailment));
    let mut symptom = prose::some_of(ailments(&node).map(|it| &it.r#type));
    let (other, more) = match node.spec.unschedulable {
        true => ("cordoned, and its drain does not end", drain::blockers(stage, node.name(), &mut Vec::new())),
        false => ("little used, but the autoscaler keeps it", scale_down::blockers(stage, node.name())),
    };
    if symptom.is_empty() {
        other.clone_into(&mut symptom);
    }
    leads.extend(more);
    (!leads.is_empty()).then_some(Trouble { symptom, leads })
}

/// What would hold up a drain. How that would go, and what the autoscaler makes of the node, is added to `notes`.
pub fn prospects(stage: &mut Stage, node: &str, notes: &mut Vec<String>) -> Vec<Lead> {
    let blockers = drain::blockers(stage, node, notes);
    notes.push(scale_down::standing(stage, node));
    blockers
}

fn not_ready(stage: &Stage, node: &Typed<NodeState>) -> Cause {
    let (key, name) = (node.key(), node.name());
    let ready = node.condition("Ready").cloned().unwrap_or_default();
    let (since, said) = (ready.last_transition_time.or(node.meta().creation_timestamp), prose::quoted(&ready.message));
    let how_long = stage.for_how_long(since);
    let ailments = ailments(node).map(|it| format!("It also reports {}: {}", it.r#type, prose::quoted(&it.message)));
    match stage.snapshot.get::<NodeFault>("", name).filter(|fault| fault.spec.is_cut_off()) {
        Some(fault) if fault.spec.killed => Cause::new(key, "NodeKilled", format!("the machine of node {name} has been killed; its group is to replace it")),
        Some(_) => Cause::new(key, "NodeUnreachable", format!("node {name} has been cut off from the control plane by {}", stage.name(&Resource::NODE_FAULTS.key("", name.clone()))))
            .advise("Heal it", Action::command(shell(["coracle", "node", "heal", name]))),
        None if ready.status == "False" => {
            let is_new = !stage.has_lasted(node.meta().creation_timestamp, PATIENCE_SECONDS) && ready.message.is_empty();
            let hint = HINTS.iter().find(|(sign, _)| said.contains(sign)).map(|(_, hint)| (*hint).to_owned());
            let daemons = stage.pods_on(name).into_iter().filter(|pod| !pod.ready && pod.restarts > 0 && pod.key().namespace == "kube-system");
            let daemons = daemons.map(|pod| format!("Pod {} on it has restarted {}", pod.key(), prose::count(pod.restarts, "time")));
            match is_new {
                true => Cause::passing(key, format!("node {name} is starting")),
                false => Cause::new(key, "NodeNotReady", format!("the kubelet of node {name} has said{how_long} that it is not ready: {said}")).detail(hint).detail(daemons.take(3)),
            }
        }
        None => {
            let deed = if ready.status.is_empty() { "has never reported" } else { "has not reported" };
            Cause::new(key, "NodeUnreachable", format!("the kubelet of node {name} {deed}{how_long}: it or its machine has stopped, or cannot reach the API server"))
                .advise("If the machine is gone for good, delete the node, so that its pods and volumes move on", stage.remove(key))
        }
    }
    .detail(ailments)
}
