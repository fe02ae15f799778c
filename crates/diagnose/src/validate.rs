//! The checks of `kops validate cluster`, as a pure function of a snapshot.

mod causes;
mod failure;
mod pods;
mod report;
mod table;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use coracle_model::views::{Condition, NodeState, Typed};
use coracle_model::{Resource, Text};
pub use failure::{Failure, PodFault, Problem};
pub use report::{NodeRole, NodeSummary, Report};

use crate::{Gap, GapCause, Group, Snapshot};

/// Runs every check for which the snapshot has the kinds, and reports the kinds that it lacks.
pub fn validate(snapshot: &Snapshot) -> Report {
    let groups = Group::all_of(snapshot);
    let nodes = expected_nodes(snapshot, &groups);
    let mut failures = Vec::from_iter(
        snapshot.placeholder.map(|address| Failure::new("apiserver", None, Problem::PlaceholderAddress { address })),
    );
    failures.extend(groups.iter().filter_map(short_group));
    let has_nodes = snapshot.gap(Resource::NODES, "").is_none();
    if has_nodes {
        failures.extend(groups.iter().flat_map(absent_machines));
    }
    let unready = nodes.values().filter(|node| !node.is_ready());
    failures.extend(unready.map(|node| node.failure(Problem::NodeNotReady { role: node.role })));
    failures.extend(pods::failures(snapshot, &nodes));

    let mut gaps = Vec::from_iter(machine_gap(snapshot, &groups));
    gaps.extend(Report::KINDS[2..].iter().filter_map(|resource| snapshot.gap(*resource, "")));
    let misread = Vec::from_iter(Report::KINDS.iter().filter_map(|resource| snapshot.misreading(*resource)));
    let has_pods = snapshot.gap(Resource::PODS, "").is_none_or(|gap| matches!(gap.cause, GapCause::OnlyIn(_)));
    let is_conclusive = has_nodes && has_pods && misread.is_empty();
    gaps.extend(misread);
    let nodes = nodes.values().map(NodeSummary::of).collect();
    Report { cluster: snapshot.cluster.clone(), groups, nodes, failures, findings: Vec::new(), gaps, is_conclusive }
}

fn short_group(group: &Group) -> Option<Failure> {
    let problem = if group.is_missing {
        Problem::GroupMissing
    } else {
        let (size, target) = (group.size()?, group.target?);
        (size < target).then_some(Problem::GroupTooSmall { size, target })?
    };
    Some(Failure::new(&group.name, Some(&group.name), problem))
}

fn absent_machines(group: &Group) -> impl Iterator<Item = Failure> {
    let absent = group.members.iter().flatten().filter(|member| member.node.is_none() && !member.is_excused);
    absent.map(|member| Failure::new(&member.id, Some(&group.name), Problem::NotJoined))
}

/// Only a cloud, or coracle's own kinds, can tell of a machine that has no node.
fn machine_gap(snapshot: &Snapshot, groups: &[Group]) -> Option<Gap> {
    let own = Report::KINDS[..2].iter().find_map(|resource| snapshot.gap(*resource, ""));
    let cause = match (&snapshot.cloud_gap, own) {
        (Some(cause), _) => cause.clone(),
        (None, None) => return None,
        _ if groups.iter().any(|group| group.is_missing || group.members.is_some()) => return None,
        (None, Some(Gap { cause: GapCause::NotServed | GapCause::NotIncluded, .. })) => GapCause::NoStateStore,
        (None, Some(gap)) => gap.cause,
    };
    Some(Gap { kind: "Machine".into(), cause })
}

/// A node that is expected to work.
struct ExpectedNode<'a> {
    node: Typed<NodeState>,
    group: Option<&'a Group>,
    role: NodeRole,
}

/// Every node by name, whether or not a group made it, except those whose machine is on its way out.
fn expected_nodes<'a>(snapshot: &Snapshot, groups: &'a [Group]) -> BTreeMap<Text, ExpectedNode<'a>> {
    let by_node: BTreeMap<_, _> = groups.iter().flat_map(|it| it.nodes.iter().map(move |node| (node, it))).collect();
    let members = groups.iter().flat_map(|group| group.members.iter().flatten());
    let excused: BTreeSet<_> = members.filter(|it| it.is_excused).filter_map(|it| it.node.as_ref()).collect();
    let nodes = snapshot.list::<NodeState>("");
    let nodes = nodes.filter(|node| !excused.contains(node.name()) && node.object.misreading().is_none());
    let expected = |node: Typed<NodeState>| {
        let group = by_node.get(node.name()).copied();
        (node.name().clone(), ExpectedNode { role: NodeRole::of(&node.meta().labels, group), group, node })
    };
    nodes.map(expected).collect()
}

impl ExpectedNode<'_> {
    fn is_ready(&self) -> bool {
        self.node.is_ready() && !self.node.condition("NetworkUnavailable").is_some_and(Condition::is_true)
    }

    fn group_name(&self) -> Option<&str> {
        self.group.map(|group| group.name.as_str())
    }

    fn failure(&self, problem: Problem) -> Failure {
        Failure::new(self.node.name(), self.group_name(), problem)
    }
}
