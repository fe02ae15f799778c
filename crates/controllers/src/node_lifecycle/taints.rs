//! The taints that follow from a node's state.

use coracle_model::time::Timestamp;
use coracle_model::views::TaintEffect::{NoExecute, NoSchedule};
use coracle_model::views::{NodeState, Taint, TaintEffect};

/// A condition's type and status, and the taint that it brings.
const RULES: [(&str, &str, &str, TaintEffect); 8] = [
    ("Ready", "False", Taint::NOT_READY, NoSchedule),
    ("Ready", "Unknown", Taint::UNREACHABLE, NoSchedule),
    ("MemoryPressure", "True", "node.kubernetes.io/memory-pressure", NoSchedule),
    ("DiskPressure", "True", "node.kubernetes.io/disk-pressure", NoSchedule),
    ("PIDPressure", "True", "node.kubernetes.io/pid-pressure", NoSchedule),
    ("NetworkUnavailable", "True", "node.kubernetes.io/network-unavailable", NoSchedule),
    ("Ready", "False", Taint::NOT_READY, NoExecute),
    ("Ready", "Unknown", Taint::UNREACHABLE, NoExecute),
];

/// All the taints that the node should have. Those of other keys or effects stay as they are.
pub fn due(node: &NodeState, now: Timestamp) -> Vec<Taint> {
    let of_conditions = RULES
        .map(|(name, status, key, effect)| (key, effect, node.condition(name).is_some_and(|it| it.status == status)));
    let mut taints = node.spec.taints.clone();
    for (key, effect, applies) in
        of_conditions.into_iter().chain([(Taint::UNSCHEDULABLE, NoSchedule, node.spec.unschedulable)])
    {
        let is_it = |taint: &Taint| taint.key == key && taint.effect == effect;
        if !applies {
            taints.retain(|taint| !is_it(taint));
        } else if !taints.iter().any(is_it) {
            taints.push(Taint { time_added: Some(now), ..Taint::new(key, effect) });
        }
    }
    taints
}
