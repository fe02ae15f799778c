//! A cluster's groups of nodes: coracle's own, kOps', or those that well-known labels suggest.

use std::collections::{BTreeMap, BTreeSet};

use coracle_model::fleet::{Backoff, Instance, InstanceGroup, Machine, Role};
use coracle_model::views::{NodeState, Taint, Typed};
use coracle_model::{Labels, Text};

use crate::Snapshot;

pub const KOPS_LABEL: &str = "kops.k8s.io/instancegroup";
/// What names a node's group, from the most telling.
const GROUP_LABELS: [&str; 12] = [
    coracle_model::fleet::GROUP_LABEL,
    KOPS_LABEL,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "karpenter.sh/nodepool",
    "karpenter.sh/provisioner-name",
    "doks.digitalocean.com/node-pool",
    "lke.linode.com/pool-id",
    "worker.gardener.cloud/pool",
];
const CONTROL_PLANE_LABELS: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
pub const MACHINE_TYPE_LABEL: &str = "node.kubernetes.io/instance-type";

#[derive(Clone, Debug, Default)]
pub struct Group {
    pub name: Text,
    pub origin: Origin,
    /// As its origin spells it, such as `Master` or `Bastion`.
    pub role: Text,
    pub machine: Machine,
    /// Its minimum and maximum size.
    pub bounds: Option<(usize, usize)>,
    /// How many machines it is to have now.
    pub target: Option<usize>,
    /// For kOps, its subnets, which are most often named for their zones.
    pub zones: Vec<Text>,
    /// An autoscaler, if there is one, is told to leave it alone.
    pub opts_out: bool,
    pub backoff: Option<Backoff>,
    /// Its machines, where the cloud was asked.
    pub members: Option<Vec<Member>>,
    /// It is missing in the cloud.
    pub is_missing: bool,
    pub nodes: Vec<Text>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    Coracle,
    #[default]
    Kops,
    /// Nothing is known but that some nodes share a value of this label.
    Label(&'static str),
}

#[derive(Clone, Debug, Default)]
pub struct Member {
    pub id: Text,
    pub node: Option<Text>,
    /// No node is expected of it: it is a bastion, on its way out, detached or in a warm pool.
    pub is_excused: bool,
}

impl Group {
    /// By name.
    pub fn all_of(snapshot: &Snapshot) -> Vec<Self> {
        let nodes = Vec::from_iter(snapshot.list::<NodeState>(""));
        let known = own_groups(snapshot).chain(kops_groups(snapshot, &nodes));
        let mut groups: BTreeMap<_, _> = known.map(|group| (group.name.clone(), group)).collect();
        let mut placed = BTreeSet::new();
        for group in groups.values_mut() {
            group.nodes = group.members.iter().flatten().filter_map(|member| member.node.clone()).collect();
            placed.extend(group.nodes.iter().cloned());
        }
        for node in nodes.iter().filter(|node| !placed.contains(node.name())) {
            let labels = &node.meta().labels;
            let Some((key, name)) = GROUP_LABELS.iter().find_map(|key| Some((*key, labels.get(key)?))) else {
                let mut likely = groups.values_mut().filter(|group| group.could_have_made(labels));
                if let (Some(only), None) = (likely.next(), likely.next()) {
                    only.nodes.push(node.name().clone());
                }
                continue;
            };
            let group = groups.entry(name.clone()).or_insert_with(|| Self::inferred(name, key, labels));
            group.nodes.push(node.name().clone());
            if group.origin == Origin::Label(key) {
                group.zones.extend(zone_of(labels).filter(|zone| !group.zones.contains(zone)).cloned());
            }
        }
        groups.into_values().collect()
    }

    /// How many machines count towards its target, where the cloud was asked.
    pub fn size(&self) -> Option<usize> {
        Some(self.members.as_ref()?.iter().filter(|member| self.is_bastion() || !member.is_excused).count())
    }

    pub fn is_bastion(&self) -> bool {
        self.role == "Bastion"
    }

    /// kOps need not label a node with its group, and its log does not tell the machines of each.
    fn could_have_made(&self, node: &Labels) -> bool {
        let is_of_type = |wanted: &Text| self.machine.machine_type.split(',').any(|it| it == wanted);
        // A subnet with a name of its own may be in any zone.
        let is_in = |zone: &Text| {
            let region = zone.trim_end_matches(|it: char| it.is_ascii_alphabetic());
            self.zones.is_empty() || self.zones.iter().any(|it| it.contains(zone.as_str()) || !it.contains(region))
        };
        (self.origin == Origin::Kops && self.members.is_none() && !self.is_missing && !self.is_bastion())
            && (self.machine.role == Role::ControlPlane) == is_control_plane(node)
            && node.get(MACHINE_TYPE_LABEL).is_none_or(is_of_type)
            && zone_of(node).is_none_or(is_in)
    }

    fn inferred(name: &Text, key: &'static str, labels: &Labels) -> Self {
        let mut machine = Machine::default();
        machine.machine_type = labels.get(MACHINE_TYPE_LABEL).cloned().unwrap_or_default();
        machine.role = if is_control_plane(labels) { Role::ControlPlane } else { Role::Node };
        let role = format!("{:?}", machine.role).into();
        Self { name: name.clone(), origin: Origin::Label(key), role, machine, ..Self::default() }
    }
}

/// Before 1.17 a node had only the older label.
pub fn zone_of(node: &Labels) -> Option<&Text> {
    node.get(Labels::ZONE).or_else(|| node.get("failure-domain.beta.kubernetes.io/zone"))
}

/// Whether a node gets it for its state, so that no new one keeps it.
pub fn is_passing(taint: &Taint) -> bool {
    const PREFIXES: [&str; 4] = [
        "node.kubernetes.io/",
        "node.cloudprovider.kubernetes.io/",
        "ToBeDeletedByClusterAutoscaler",
        "DeletionCandidateOfClusterAutoscaler",
    ];
    PREFIXES.iter().any(|prefix| taint.key.starts_with(prefix))
}

pub fn is_control_plane(node: &Labels) -> bool {
    CONTROL_PLANE_LABELS.iter().any(|key| node.contains(key))
}

fn own_groups(snapshot: &Snapshot) -> impl Iterator<Item = Group> {
    let mut members = BTreeMap::<Text, Vec<Member>>::new();
    for instance in snapshot.list::<Instance>("") {
        let node = snapshot.get::<NodeState>("", instance.name());
        members.entry(instance.spec.instance_group.clone()).or_default().push(Member {
            id: instance.name().clone(),
            node: node
                .filter(|node| node.spec.provider_id == instance.spec.provider_id)
                .map(|node| node.name().clone()),
            is_excused: instance.meta().is_terminating(),
        });
    }
    let has_members = snapshot.gap(coracle_model::Resource::INSTANCES, "").is_none();
    let staying = snapshot.list::<InstanceGroup>("").filter(|group| !group.meta().is_terminating());
    staying.map(move |group| Group {
        name: group.name().clone(),
        origin: Origin::Coracle,
        role: format!("{:?}", group.spec.machine.role).into(),
        machine: group.spec.machine.clone(),
        bounds: Some((group.spec.min_size, group.spec.max_size)),
        target: Some(group.spec.replicas),
        zones: group.spec.zones.clone(),
        opts_out: group.spec.autoscale == Some(false),
        backoff: group.status.autoscaler.backoff.clone().filter(|backoff| snapshot.taken < backoff.until),
        members: has_members.then(|| members.remove(group.name()).unwrap_or_default()),
        ..Group::default()
    })
}

/// A provider ID ends in the ID of its machine: `aws:///us-east-2a/i-0123`.
fn kops_groups(snapshot: &Snapshot, nodes: &[Typed<NodeState>]) -> impl Iterator<Item = Group> {
    let by_id = nodes.iter().filter_map(|node| Some((node.spec.provider_id.rsplit('/').next()?, node.name())));
    let by_id: BTreeMap<_, _> = by_id.collect();
    snapshot.kops_groups.iter().cloned().map(move |mut group| {
        for member in group.members.iter_mut().flatten() {
            member.node = by_id.get(member.id.as_str()).copied().cloned();
        }
        group
    })
}
