//! Why a node is not ready, why its drain does not end, and why the autoscaler keeps it.

pub mod drain;
mod keeping_pod;
mod scale_down;

use std::sync::Arc;

use coracle_model::Object;
use coracle_model::faults::NodeFault;
use coracle_model::views::{Condition, NodeState, Typed};

pub use scale_down::{Keepers, is_freed};

use super::action::{Action, shell};
use super::prose;
use super::stage::Stage;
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
        true => ("cordoned, and its drain does not end", drain::blockers(stage, node.name())),
        false => ("little used, but the autoscaler keeps it", scale_down::blockers(stage, node.name())),
    };
    if symptom.is_empty() {
        other.clone_into(&mut symptom);
    }
    leads.extend(more);
    (!leads.is_empty()).then_some(Trouble { symptom, leads })
}

/// How a drain would go, and what the autoscaler makes of the node.
pub fn notes(stage: &mut Stage, node: &str) -> Vec<String> {
    let mut notes = drain::notes(stage, node);
    notes.push(scale_down::standing(stage, node));
    notes
}

fn not_ready(stage: &Stage, node: &Typed<NodeState>) -> Cause {
    let (key, name) = (node.key(), node.name());
    let ready = node.condition("Ready").cloned().unwrap_or_default();
    let how_long = stage.for_how_long(ready.last_transition_time.or(node.meta().creation_timestamp));
    let cause = match stage.snapshot.get::<NodeFault>("", name).filter(|fault| fault.spec.is_cut_off()) {
        Some(fault) if fault.spec.killed => Cause::new(
            key,
            "NodeKilled",
            format!("the machine of node {name} has been killed; its group is to replace it"),
        ),
        Some(fault) => {
            let message = format!("node {name} has been cut off from the control plane by {}", stage.name(fault.key()));
            let heal = Action::command(shell(["coracle", "node", "heal", name]));
            Cause::new(key, "NodeUnreachable", message).advise("Heal it", heal)
        }
        None if ready.status == "False" => complaint(stage, node, &ready.message, &how_long),
        None => {
            let deed = if ready.status.is_empty() { "has never reported" } else { "has not reported" };
            let guess = "it or its machine has stopped, or cannot reach the API server";
            let advice = "If the machine is gone for good, delete the node, so that its pods and volumes move on";
            Cause::new(key, "NodeUnreachable", format!("the kubelet of node {name} {deed}{how_long}: {guess}"))
                .advise(advice, stage.remove(key))
        }
    };
    cause.detail(ailments(node).map(|it| format!("It also reports {}: {}", it.r#type, prose::quoted(&it.message))))
}

/// The kubelet runs, and has `said` why it is not ready.
fn complaint(stage: &Stage, node: &Typed<NodeState>, said: &str, how_long: &str) -> Cause {
    let (key, name) = (node.key(), node.name());
    let is_usual_at_first = said.is_empty() || said.contains("NetworkPluginNotReady");
    if is_usual_at_first && !stage.is_settled(&node.object) {
        return Cause::passing(key, format!("node {name} is starting"));
    }
    let hint = HINTS.iter().find(|(sign, _)| said.contains(sign)).map(|(_, hint)| (*hint).to_owned());
    let failing = stage.pods_on(name).into_iter().filter(|pod| !pod.ready && pod.restarts > 0);
    let daemons = failing.filter(|pod| pod.key().namespace == "kube-system").take(3);
    let daemons =
        daemons.map(|pod| format!("Pod {} on it has restarted {}", pod.key(), prose::count(pod.restarts, "time")));
    let message =
        format!("the kubelet of node {name} has said{how_long} that it is not ready: {}", prose::quoted(said));
    Cause::new(key, "NodeNotReady", message).detail(hint).detail(daemons)
}
