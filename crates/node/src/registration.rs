//! The Node that a machine registers.

use std::sync::Arc;

use coracle_model::fleet::{GROUP_LABEL, InstanceSpec, Machine, Role};
use coracle_model::json::Json;
use coracle_model::views::{Taint, TaintEffect};
use coracle_model::{Labels, Object, World};
use coracle_reconcile::Recorder;
use coracle_scheduler::Node;
use serde_json::{Value, json};

use crate::network::Subnet;
use crate::runtime::Identity;
use crate::{Runtime, heartbeat};

pub const KUBERNETES_VERSION: &str = "v1.34.3";
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

pub fn manifest(name: &str, spec: &InstanceSpec, runtime: &dyn Runtime, subnet: Subnet, world: &World) -> Value {
    let (machine, identity) = (&spec.machine, runtime.identity());
    let mut chance = world.chance(&spec.provider_id);
    let (system_uuid, boot_id) = (chance.uid(), chance.uid());
    let mut node = json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {
            "name": name,
            "labels": labels(name, spec, Some(identity)),
            "annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
        },
        "spec": {"providerID": spec.provider_id, "podCIDR": subnet.cidr(), "taints": taints(machine)},
        "status": {
            "capacity": machine.capacity(),
            "allocatable": machine.allocatable(),
            "addresses": [{"type": "InternalIP", "address": subnet.node_address()}, {"type": "Hostname", "address": name}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
            "nodeInfo": {
                "machineID": system_uuid.replace('-', ""), "systemUUID": system_uuid, "bootID": boot_id,
                "operatingSystem": "linux", "architecture": architecture(machine, Some(identity)),
            },
        },
    });
    heartbeat::report_conditions(node.at("status"), heartbeat::HEALTHY, world.now());
    report_runtime(node.at("status"), runtime);
    node
}

/// Sets what may change in a Node's `status` as it runs, or from one process to the next.
pub fn report_runtime(status: &mut Value, runtime: &dyn Runtime) {
    let (identity, images) = (runtime.identity(), runtime.images());
    if !images.is_empty() {
        status.set("images", json!(images));
    }
    let info = status.at("nodeInfo");
    info.set("osImage", identity.os_image.as_str());
    info.set("kernelVersion", identity.kernel_version.as_str());
    info.set("containerRuntimeVersion", identity.version.as_str());
    info.set("kubeletVersion", KUBERNETES_VERSION);
}

fn architecture(machine: &Machine, identity: Option<&Identity>) -> &'static str {
    identity.and_then(|identity| identity.architecture).unwrap_or_else(|| machine.architecture())
}

/// The node that this machine would be once it is ready.
pub fn foreseen(name: &str, spec: &InstanceSpec, identity: Option<&Identity>) -> Node {
    Node {
        name: name.into(),
        labels: labels(name, spec, identity),
        taints: taints(&spec.machine),
        allocatable: (&spec.machine.allocatable()).into(),
        ..Node::default()
    }
}

fn labels(
    name: &str,
    InstanceSpec { instance_group, zone, machine, .. }: &InstanceSpec,
    identity: Option<&Identity>,
) -> Labels {
    let architecture = architecture(machine, identity);
    let mut labels = vec![
        (Labels::HOSTNAME, name),
        ("kubernetes.io/os", "linux"),
        ("kubernetes.io/arch", architecture),
        ("beta.kubernetes.io/os", "linux"),
        ("beta.kubernetes.io/arch", architecture),
        (Labels::ZONE, zone),
        ("topology.kubernetes.io/region", region_of(zone)),
        (GROUP_LABEL, instance_group),
    ];
    if !machine.machine_type.is_empty() {
        let keys = ["node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"];
        labels.extend(keys.map(|key| (key, machine.machine_type.as_str())));
    }
    labels.extend_from_slice(match machine.role {
        Role::Node => &[("node-role.kubernetes.io/node", "")],
        Role::ControlPlane => &[(CONTROL_PLANE, ""), ("node.kubernetes.io/exclude-from-external-load-balancers", "")],
    });
    let of_runtime = identity.into_iter().flat_map(|identity| &identity.node_labels);
    let chosen = machine.node_labels.iter().chain(of_runtime.map(|(key, value)| (key, value)));
    labels.into_iter().chain(chosen.map(|(key, value)| (key.as_str(), value.as_str()))).collect()
}

/// `us-east-2a` is in `us-east-2`, and `us-central1-a` in `us-central1`. A zone of any other form is its own region.
fn region_of(zone: &str) -> &str {
    let stem = zone.strip_suffix(|last: char| last.is_ascii_lowercase()).map(|stem| stem.trim_end_matches('-'));
    stem.filter(|stem| stem.ends_with(|last: char| last.is_ascii_digit())).unwrap_or(zone)
}

fn taints(machine: &Machine) -> Vec<Taint> {
    let mut taints: Vec<_> = machine.taints().collect();
    if machine.role == Role::ControlPlane && !taints.iter().any(|taint| taint.key == CONTROL_PLANE) {
        taints.push(Taint::new(CONTROL_PLANE, TaintEffect::NoSchedule));
    }
    taints
}

pub fn announce(events: &Recorder, node: &Arc<Object>) {
    events.normal(node, "Starting", "Starting kubelet.");
    for [.., status] in heartbeat::HEALTHY {
        announce_status(events, node, status);
    }
}

pub fn announce_status(events: &Recorder, node: &Arc<Object>, status: &'static str) {
    events.normal(node, status, format!("Node {} status is now: {status}", node.name()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_follows_from_the_zone() {
        assert_eq!(
            ["us-east-2a", "us-central1-b", "lab", "a"].map(region_of),
            ["us-east-2", "us-central1", "lab", "a"]
        );
    }
}
