//! Small clusters to ask the core about.

mod filters;
pub mod histories;
mod preemption;
mod requests;
mod scores;

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::world::Chance;
use serde_json::{Value, json};

use crate::{Node, Pod, Snapshot};

pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// It has 4 cores and 8Gi, and is in the zone that its name starts with.
pub fn node_manifest(name: &str) -> Value {
    let resources = json!({"cpu": "4", "memory": "8Gi", "pods": "110"});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOST: name, ZONE: name[..1]}},
        "status": {"allocatable": resources, "capacity": resources},
    })
}

fn node(name: &str) -> Node {
    Node::from_value(&node_manifest(name)).unwrap()
}

fn cluster(nodes: &[&str]) -> Snapshot {
    let mut snapshot = Snapshot::default();
    nodes.iter().for_each(|name| assert!(snapshot.add_node(node(name))));
    snapshot
}

/// Its `app` label is its name up to the dash.
pub fn pod_manifest(name: &str, mut spec: Value) -> Value {
    spec.set_default("containers", json!([{"name": "main", "image": "app:1"}]));
    let metadata = json!({"name": name, "namespace": "default", "labels": {"app": name.split('-').next()}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

fn pod(name: &str, spec: Value) -> Pod {
    Pod::from_template("default", name, &pod_manifest(name, spec)).unwrap()
}

fn key(name: &str) -> coracle_model::Key {
    Resource::PODS.key("default", name)
}

/// The spec of a pod that requests this much CPU.
pub fn cpu(amount: &str) -> Value {
    json!({"containers": [{"name": "main", "image": "app:1", "resources": {"requests": {"cpu": amount}}}]})
}

pub fn peers(app: &str, topology_key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology_key})
}

/// The spec of a pod that must spread evenly with the pods of `app`.
pub fn spreading(app: &str, topology_key: &str, more: Value) -> Value {
    let mut constraint = peers(app, topology_key);
    constraint.set("maxSkew", 1);
    constraint.set("whenUnsatisfiable", "DoNotSchedule");
    more.members().for_each(|(key, value)| constraint.set(key, value.clone()));
    json!({"topologySpreadConstraints": [constraint]})
}

fn fitting(snapshot: &Snapshot, pod: &Pod) -> Vec<String> {
    let names = snapshot.hosts().map(|host| host.node.name.to_string());
    names.filter(|name| snapshot.check(pod, name).is_ok()).collect()
}

fn message(snapshot: &Snapshot, pod: &Pod) -> String {
    snapshot.place(pod, &mut Chance::seeded(1)).unwrap_err().to_string()
}
