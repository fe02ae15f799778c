//! What a DaemonSet adds to its template to make a pod.

use coracle_model::Labels;
use coracle_model::json::Json;
use coracle_model::views::{Taint, Typed};
use serde_json::{Value, json};

use super::DaemonSet;
use crate::pods;

pub const GENERATION_LABEL: &str = "pod-template-generation";

/// A daemon is part of its node, so it stays through the troubles that drive other pods away.
const TOLERATED: [(&str, &str); 6] = [
    (Taint::NOT_READY, "NoExecute"),
    (Taint::UNREACHABLE, "NoExecute"),
    ("node.kubernetes.io/disk-pressure", "NoSchedule"),
    ("node.kubernetes.io/memory-pressure", "NoSchedule"),
    ("node.kubernetes.io/pid-pressure", "NoSchedule"),
    (Taint::UNSCHEDULABLE, "NoSchedule"),
];
const TOLERATED_ON_HOST_NETWORK: (&str, &str) = ("node.kubernetes.io/network-unavailable", "NoSchedule");

pub fn for_any_node(set: &Typed<DaemonSet>, hash: &str) -> Value {
    let mut pod = pods::manifest_for(&set.object);
    let labels = pod.at("metadata").at("labels");
    labels.set(Labels::REVISION, hash);
    labels.set(GENERATION_LABEL, set.template_generation().map(|generation| generation.as_str()));
    let spec = pod.at("spec");
    for (key, effect) in TOLERATED.into_iter().chain(spec["hostNetwork"].is_true().then_some(TOLERATED_ON_HOST_NETWORK))
    {
        let toleration = json!({"key": key, "operator": "Exists", "effect": effect});
        let is_alike = |own: &&mut Value| toleration.members().all(|(name, value)| own[name] == *value);
        match spec.items_at("tolerations").iter_mut().find(is_alike) {
            Some(own) => *own = toleration,
            None => spec.push_to("tolerations", toleration),
        }
    }
    pod
}

/// The scheduler still places the pod, so that it can preempt. The template's own terms have been met by then.
pub fn pinned(pod: &Value, node: &str) -> Value {
    let mut pod = pod.clone();
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    let affinity = pod.at("spec").at("affinity").at("nodeAffinity");
    affinity.set("requiredDuringSchedulingIgnoredDuringExecution", json!({"nodeSelectorTerms": [term]}));
    pod
}
