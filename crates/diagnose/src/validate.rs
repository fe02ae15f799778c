//! The checks of `kops validate cluster`, as a pure function of a snapshot.

mod failure;
mod report;
mod table;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;

use crate::{
    Gap, Kind, Snapshot,
    views::{Group, Instance, Node, Pod},
};
pub use failure::{Failure, PodFault, Problem};
pub use report::{NodeRole, NodeSummary, Report};

const NODE_CRITICAL: &str = "system-node-critical";
const CRITICAL_CLASSES: [&str; 2] = ["system-cluster-critical", NODE_CRITICAL];
const CONTROL_PLANE_PODS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// Runs every check for which the snapshot has the kinds, and reports the kinds that it lacks.
pub fn validate(snapshot: &Snapshot) -> Report {
    let mut gaps = Vec::new();
    let groups: Option<Vec<Group>> = view(snapshot, Kind::InstanceGroup, &mut gaps);
    let instances: Option<Vec<Instance>> = view(snapshot, Kind::Instance, &mut gaps);
    let nodes: Option<Vec<Node>> = view(snapshot, Kind::Node, &mut gaps);
    let pods: Option<Vec<Pod>> = view(snapshot, Kind::Pod, &mut gaps);

    let mut failures = Vec::new();
    if let (Some(groups), Some(instances)) = (&groups, &instances) {
        failures.extend(short_groups(groups, instances));
    }
    if let (Some(instances), Some(nodes)) = (&instances, &nodes) {
        failures.extend(absent_machines(instances, nodes));
    }
    let members = members(nodes.as_deref().unwrap_or_default(), instances.as_deref().unwrap_or_default());
    failures.extend(members.values().filter(|member| !member.is_ready()).map(Member::not_ready));
    if let Some(pods) = &pods {
        failures.extend(members.values().flat_map(missing_control_plane_pods(pods)));
        failures.extend(pods.iter().filter_map(|pod| failing_critical_pod(pod, &members)));
    }
    Report {
        cluster: snapshot.cluster().to_owned(),
        groups: groups.into_iter().flatten().map(|group| (group.metadata.name, group.spec)).collect(),
        nodes: members.values().map(|member| NodeSummary::of(member.node)).collect(),
        failures,
        gaps,
    }
}

fn view<T: DeserializeOwned>(snapshot: &Snapshot, kind: Kind, gaps: &mut Vec<Gap>) -> Option<Vec<T>> {
    snapshot.view(kind).map_err(|gap| gaps.push(gap)).ok()
}

fn staying(instances: &[Instance]) -> impl Iterator<Item = &Instance> {
    instances.iter().filter(|instance| !instance.metadata.is_leaving())
}

fn short_groups(groups: &[Group], instances: &[Instance]) -> impl Iterator<Item = Failure> {
    let mut sizes = BTreeMap::<&str, usize>::new();
    staying(instances).for_each(|instance| *sizes.entry(&instance.spec.instance_group).or_default() += 1);
    groups.iter().filter(|group| !group.metadata.is_leaving()).filter_map(move |group| {
        let name = &group.metadata.name;
        let (size, target) = (sizes.get(name.as_str()).copied().unwrap_or(0), group.spec.replicas);
        (size < target).then(|| Failure::new(name, Some(name), Problem::GroupTooSmall { size, target }))
    })
}

fn absent_machines(instances: &[Instance], nodes: &[Node]) -> impl Iterator<Item = Failure> {
    let joined: BTreeSet<_> = nodes.iter().map(|node| (&node.metadata.name, &node.spec.provider_id)).collect();
    staying(instances)
        .filter(move |instance| !joined.contains(&(&instance.metadata.name, &instance.spec.provider_id)))
        .map(|instance| Failure::new(&instance.metadata.name, Some(&instance.spec.instance_group), Problem::NotJoined))
}

/// A node that is expected to work.
struct Member<'a> {
    node: &'a Node,
    group: Option<&'a str>,
}

/// Every node by name, whether or not a group made it, except those whose instance is on its way out.
fn members<'a>(nodes: &'a [Node], instances: &'a [Instance]) -> BTreeMap<&'a str, Member<'a>> {
    let instances: BTreeMap<_, _> =
        instances.iter().map(|instance| ((&instance.metadata.name, &instance.spec.provider_id), instance)).collect();
    let member = |node: &'a Node| {
        let instance = instances.get(&(&node.metadata.name, &node.spec.provider_id)).copied();
        let group = instance.map(|instance| instance.spec.instance_group.as_str());
        let is_leaving = instance.is_some_and(|instance| instance.metadata.is_leaving());
        (!is_leaving).then_some((node.metadata.name.as_str(), Member { node, group }))
    };
    nodes.iter().filter_map(member).collect()
}

impl Member<'_> {
    fn is_ready(&self) -> bool {
        let status = &self.node.status;
        status.condition("Ready") == Some("True") && status.condition("NetworkUnavailable") != Some("True")
    }

    fn not_ready(&self) -> Failure {
        self.failure(Problem::NodeNotReady { role: NodeRole::of(self.node) })
    }

    fn failure(&self, problem: Problem) -> Failure {
        Failure::new(&self.node.metadata.name, self.group, problem)
    }
}

/// A node that is not ready has failed already, so nothing more is asked of it.
fn missing_control_plane_pods(pods: &[Pod]) -> impl Fn(&Member) -> Vec<Failure> {
    let system_pods = pods.iter().filter(|pod| pod.metadata.namespace == "kube-system");
    let present: BTreeSet<_> =
        system_pods.filter_map(|pod| Some((pod.spec.node_name.as_str(), pod.metadata.label("k8s-app")?))).collect();
    move |member| {
        let expected = NodeRole::of(member.node) == NodeRole::ControlPlane && member.is_ready();
        CONTROL_PLANE_PODS
            .into_iter()
            .filter(|component| expected && !present.contains(&(member.node.metadata.name.as_str(), component)))
            .map(|component| member.failure(Problem::ControlPlanePodMissing { component }))
            .collect()
    }
}

fn failing_critical_pod(pod: &Pod, members: &BTreeMap<&str, Member>) -> Option<Failure> {
    let class = CRITICAL_CLASSES.into_iter().find(|class| *class == pod.spec.priority_class_name)?;
    let unready = pod.status.container_statuses.iter().filter(|container| !container.ready);
    let containers: Vec<_> = unready.map(|container| container.name.clone()).collect();
    let fault = match pod.status.phase.as_str() {
        "Pending" => PodFault::Pending,
        "Unknown" => PodFault::UnknownPhase,
        "Succeeded" => return None,
        _ if containers.is_empty() => return None,
        _ => PodFault::NotReady { containers },
    };
    // Only a node-critical pod says something about the group of its node.
    let member = members.get(pod.spec.node_name.as_str()).filter(|_| class == NODE_CRITICAL);
    let problem = Problem::CriticalPod { namespace: pod.metadata.namespace.clone(), class, fault };
    Some(Failure::new(&pod.metadata.name, member.and_then(|member| member.group), problem))
}
