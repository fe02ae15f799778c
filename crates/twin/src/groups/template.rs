//! What a group's new nodes are like: as large as most of those that it has, with the labels and taints that all have.

use std::collections::BTreeMap;

use coracle_diagnose::{Group, MACHINE_TYPE_LABEL, is_passing};
use coracle_model::fleet::MachineType;
use coracle_model::json::Json;
use coracle_model::views::Taint;
use coracle_model::{Labels, Quantity, QuantityFormat, Text};
use serde_json::{Value, json};

use super::Node;

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const TYPE_LABELS: [&str; 2] = [MACHINE_TYPE_LABEL, "beta.kubernetes.io/instance-type"];
/// What a /24 holds.
const MOST_PODS: i64 = 250;

/// Nothing for a group that has no node and an unknown machine type.
pub fn of(group: &Group, nodes: &[Node]) -> Option<Value> {
    let Some(model) = most_common(nodes) else {
        let first_type = group.machine.machine_type.split(',').next().filter(|it| MachineType::named(it).is_some())?;
        let mut machine = json!(group.machine);
        machine.set("machineType", first_type);
        return Some(machine);
    };
    let machine_type = TYPE_LABELS.iter().find_map(|key| model.meta().labels.get(key));
    let known_type = machine_type.filter(|it| MachineType::named(it).is_some());
    let is_inherited = |(key, value): &(&Text, &Text)| match key.as_str() {
        key if TYPE_LABELS.contains(&key) => known_type.is_none(),
        // A simulated node has its own zone, which stands for those of the disks' drivers too.
        key if key == Labels::HOSTNAME || key.starts_with("topology.") && key.ends_with("/zone") => false,
        key if key.contains("coracle.dev/") || *value == model.name() => false,
        key => nodes.iter().all(|node| node.meta().labels.get(key) == Some(value)),
    };
    let is_shared = |taint: &&Taint| {
        let is_it = |it: &Taint| (&it.key, &it.value, it.effect) == (&taint.key, &taint.value, taint.effect);
        !is_passing(taint) && nodes.iter().all(|node| node.spec.taints.iter().any(is_it))
    };
    let taints = Vec::from_iter(model.spec.taints.iter().filter(is_shared));
    Some(json!({
        // The role would taint a control plane that runs pods.
        "role": if taints.iter().any(|it| it.key == CONTROL_PLANE) { "ControlPlane" } else { "Node" },
        "machineType": known_type,
        "resources": resources(model),
        "nodeLabels": BTreeMap::from_iter(model.meta().labels.iter().filter(is_inherited)),
        "taints": Value::from_iter(taints.into_iter().map(spelt)),
    }))
}

/// A ready one, if there is any.
fn most_common(nodes: &[Node]) -> Option<&Node> {
    let mut alike = BTreeMap::<_, Vec<&Node>>::new();
    for node in nodes {
        // Machines of one type differ a little in their memory.
        let cpu = node.status.allocatable.get("cpu").map(Quantity::to_string);
        alike.entry((node.is_ready(), node.meta().labels.get(MACHINE_TYPE_LABEL), cpu)).or_default().push(node);
    }
    alike.into_iter().max_by_key(|((is_ready, ..), nodes)| (*is_ready, nodes.len()))?.1.first().copied()
}

fn resources(node: &Node) -> BTreeMap<Text, Quantity> {
    let mut resources = node.status.allocatable.clone();
    resources.retain(|name, amount| !amount.is_zero() && !name.starts_with("attachable-volumes-"));
    if let Some(pods) = resources.get_mut("pods").filter(|pods| pods.units() > MOST_PODS) {
        *pods = Quantity::new(MOST_PODS, QuantityFormat::Decimal);
    }
    resources
}

fn spelt(Taint { key, value, effect, .. }: &Taint) -> String {
    if value.is_empty() { format!("{key}:{effect:?}") } else { format!("{key}={value}:{effect:?}") }
}
