//! The pods that a cluster cannot do without.

use std::collections::{BTreeMap, BTreeSet};

use coracle_model::views::{Phase, PodState, Typed};
use coracle_model::{Resource, Text};
use serde::Deserialize;

use super::{ExpectedNode, Failure, PodFault, Problem};
use crate::{KOPS_LABEL, Origin, Snapshot};

const SYSTEM: &str = "kube-system";
pub const NODE_CRITICAL: &str = "system-node-critical";
pub const CRITICAL_CLASSES: [&str; 2] = ["system-cluster-critical", NODE_CRITICAL];
pub const CONTROL_PLANE_PODS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
/// kOps names a component by the first, and kubeadm by the second.
const COMPONENT_LABELS: [&str; 2] = ["k8s-app", "component"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    priority_class_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: String,
    ready: bool,
}

pub fn failures(snapshot: &Snapshot, nodes: &BTreeMap<Text, ExpectedNode>) -> Vec<Failure> {
    let critical = Vec::from_iter(snapshot.list("").filter_map(|pod| failing_critical_pod(&pod, nodes)));
    let is_whole = snapshot.gap(Resource::PODS, SYSTEM).or_else(|| snapshot.misreading(Resource::PODS)).is_none();
    let missing = is_whole.then(|| missing_control_plane_pods(snapshot, nodes));
    missing.into_iter().flatten().chain(critical).collect()
}

/// A node that is not ready has failed already, so nothing more is asked of it.
fn missing_control_plane_pods(snapshot: &Snapshot, nodes: &BTreeMap<Text, ExpectedNode>) -> Vec<Failure> {
    let component = |pod: Typed<PodState>| {
        let is_named =
            |name: &&str| COMPONENT_LABELS.iter().any(|key| pod.meta().labels.get(key).is_some_and(|it| it == name));
        Some((pod.node_name.clone(), CONTROL_PLANE_PODS.into_iter().find(is_named)?))
    };
    let present: BTreeSet<_> = snapshot.list(SYSTEM).filter_map(component).collect();
    // Some distributions, such as k3s, run no part of the control plane in a pod.
    let uses_pods = |it: &ExpectedNode| {
        let is_made_so = it.group.is_some_and(|group| matches!(group.origin, Origin::Coracle | Origin::Kops));
        is_made_so || it.node.meta().labels.contains(KOPS_LABEL) || !present.is_empty()
    };
    let mut failures = Vec::new();
    for (name, node) in nodes.iter().filter(|(_, it)| it.role.is_control_plane() && it.is_ready() && uses_pods(it)) {
        let missing = CONTROL_PLANE_PODS.into_iter().filter(|component| !present.contains(&(name.clone(), *component)));
        failures.extend(missing.map(|component| node.failure(Problem::ControlPlanePodMissing { component })));
    }
    failures
}

fn failing_critical_pod(pod: &Typed<PodState>, nodes: &BTreeMap<Text, ExpectedNode>) -> Option<Failure> {
    let Pod { spec, status } = pod.object.parse();
    let class = CRITICAL_CLASSES.into_iter().find(|class| *class == spec.priority_class_name)?;
    let containers = Vec::from_iter(status.container_statuses.into_iter().filter(|it| !it.ready).map(|it| it.name));
    let fault = match pod.phase {
        _ if pod.object.misreading().is_some() => return None,
        Phase::Pending => PodFault::Pending,
        Phase::Unknown => PodFault::UnknownPhase,
        Phase::Succeeded => return None,
        _ if containers.is_empty() => return None,
        _ => PodFault::NotReady { containers },
    };
    // Only a node-critical pod says something about the group of its node.
    let node = nodes.get(&pod.node_name).filter(|_| class == NODE_CRITICAL);
    let problem = Problem::CriticalPod { namespace: pod.object.namespace().to_string(), class, fault };
    Some(Failure::new(pod.name(), node.and_then(ExpectedNode::group_name), problem))
}
