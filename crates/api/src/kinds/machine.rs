//! The template of a machine, which an InstanceGroup and its Instances share.

use std::collections::BTreeSet;

use coracle_model::fleet::{self, MachineType};
use coracle_model::json::Json;
use coracle_model::{names, time};
use serde_json::Value;

use super::resource_list;
use crate::validation::Field;

/// A node's pods take their addresses from a /24.
const MAX_PODS: i64 = 250;

pub fn set_defaults(machine: &mut Value) {
    machine.set_default("provider", fleet::SIMULATED);
    machine.set_default("role", "Node");
    if ["cpu", "memory"].iter().any(|name| machine["resources"][name].is_null()) {
        machine.set_default("machineType", MachineType::DEFAULT);
    }
    machine.get_mut("resources").into_iter().for_each(resource_list::round);
}

pub fn validate(machine: Field) {
    machine.get("provider").must_be_one_of(&[fleet::LOCAL, fleet::SIMULATED]);
    machine.get("role").must_be_one_of(&["ControlPlane", "Node"]);
    if let Some(unknown) = machine.optional("machineType").filter(|name| MachineType::named(name.text()).is_none()) {
        let near = MachineType::names_near(unknown.text()).join(", ");
        unknown.invalid(format_args!("unknown machine type: the nearest are {near}; or give resources instead"));
    }
    machine.get("resources").entries().for_each(|(name, amount)| validate_resource(name, amount));
    for (key, value) in machine.get("nodeLabels").entries() {
        value.text_must_pass(key, names::qualified_name);
        value.must_pass(names::label_value);
        if key == "kubernetes.io/hostname" || key.starts_with("coracle.dev/") {
            value.forbidden("each node sets this label itself");
        }
    }
    let mut seen = BTreeSet::new();
    for taint in machine.get("taints").each() {
        match fleet::parse_taint(taint.text()).map(|parsed| seen.insert((parsed.key, parsed.effect))) {
            Ok(true) => {}
            Ok(false) => taint.duplicate(),
            Err(error) => taint.invalid(error),
        }
    }
    if let Some(boot_time) = machine.optional("bootTime")
        && let Err(error) = time::parse_duration(boot_time.text())
    {
        boot_time.invalid(error);
    }
}

fn validate_resource(name: &str, quantity: Field) {
    quantity.text_must_pass(name, names::qualified_name);
    let amount = resource_list::amount(&quantity);
    let is_standard = ["cpu", "memory", "ephemeral-storage", "pods"].contains(&name);
    if !is_standard && !resource_list::is_huge_pages(name) && !name.contains('/') {
        quantity.invalid_value(name, "must be cpu, memory, ephemeral-storage, pods, hugepages-* or have a domain");
    } else if amount.is_negative() {
        quantity.invalid("must be greater than or equal to 0");
    } else if name == "pods" && amount.units() > MAX_PODS {
        quantity.invalid(format_args!("must be at most {MAX_PODS}, as a node has a /24 for its pods"));
    }
}

/// The cell for the machine's type.
pub fn type_cell(machine: &Value) -> Value {
    super::cells::text_or(&machine["machineType"], "<custom>")
}
