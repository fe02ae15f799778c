//! Stands in for the nodes that pods are on, and that the snapshot lacks.

use std::collections::BTreeMap;

use coracle_model::views::PodState;
use coracle_model::{Labels, Resource, Text};
use coracle_scheduler::{Pod, Resources};
use serde_json::{Value, json};

use crate::draft::Draft;

/// Nothing is known of its size, so each has room for its own pods and for no other.
pub fn stand_in(draft: &mut Draft) {
    let mut loads = BTreeMap::<Text, (usize, Resources)>::new();
    for pod in draft.copy.list::<PodState>("").filter(|pod| !pod.node_name.is_empty()) {
        if draft.copy.object(&Resource::NODES.key("", pod.node_name.clone())).is_none() {
            let (pods, requests) = loads.entry(pod.node_name.clone()).or_default();
            if !pod.phase.is_finished() {
                *pods += 1;
                requests.merge(&Pod::from_object(&pod.object).requests, i64::saturating_add);
            }
        }
    }
    for (name, (pods, requests)) in loads {
        let amount = |(name, amount): (&str, i64)| {
            (name.to_owned(), json!(format!("{amount}{}", if name == Resources::CPU { "m" } else { "" })))
        };
        let mut room = Value::from_iter(requests.iter().filter(|(_, amount)| *amount > 0).map(amount));
        room[Resources::PODS] = pods.to_string().into();
        let ready = json!({"type": "Ready", "status": "True", "reason": "KubeletReady"});
        let node = json!({
            "metadata": {"labels": {Labels::HOSTNAME: name, "kubernetes.io/os": "linux"}},
            "status": {"capacity": room, "allocatable": room, "conditions": [ready]},
        });
        draft.stand_in(&Resource::NODES.key("", name), node);
    }
}
