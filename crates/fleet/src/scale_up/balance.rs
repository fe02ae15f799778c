//! Shares new nodes among groups that differ only in where they are.

use coracle_model::fleet::GROUP_LABEL;
use coracle_model::{Labels, Text};
use coracle_scheduler::{Node, Pod, Resources};

use super::packing::{Offer, Site};
use super::{Group, Growth};

/// They name a node, its place or its group.
const IGNORED_LABELS: [&str; 10] = [
    GROUP_LABEL,
    Labels::HOSTNAME,
    Labels::ZONE,
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
    "topology.ebs.csi.aws.com/zone",
    "kops.k8s.io/instancegroup",
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
];
/// By how much the memory of similar nodes may differ.
const MEMORY_TOLERANCE: f64 = 0.015;

/// Each of the chosen offer's nodes goes to the smallest group that would serve its pods as well.
pub fn share(chosen: &Offer, offers: &[Offer], pods: &[Pod], site: &mut Site) -> Vec<Growth> {
    let helped = pods.iter().zip(&chosen.outcomes).filter(|(_, outcome)| outcome.is_ok());
    let mut helped: Vec<_> = helped.map(|(pod, _)| pod).collect();
    helped.dedup_by(|pod, other| pod.template() == other.template());
    let mut peers: Vec<_> = offers.iter().filter(|offer| offer.nodes() > 0).map(|offer| offer.group).collect();
    peers.retain(|group| are_similar(group, chosen.group) && site.takes_anywhere(group, &helped));
    if peers.len() < 2 || !peers.iter().any(|group| group.name == chosen.group.name) {
        return vec![chosen.growth.clone()];
    }
    let mut growths: Vec<_> = peers.into_iter().map(Growth::none).collect();
    for _ in 0..chosen.nodes() {
        if let Some(smallest) = growths.iter_mut().filter(|it| it.to < it.max_size).min_by_key(|it| it.to)
            && let Some(zone) = smallest.emptiest_zones_first().first()
        {
            smallest.add_node(*zone);
        }
    }
    growths.retain(|growth| growth.to > growth.from);
    growths
}

fn are_similar(one: &Group, other: &Group) -> bool {
    fn labels(node: &Node) -> impl Iterator<Item = (&Text, &Text)> {
        node.labels.iter().filter(|(key, _)| !IGNORED_LABELS.contains(&key.as_str()))
    }
    let sample = |group: &Group| group.zones.first().map(|(zone, _)| (group.foresee)("", zone));
    let Some((one, other)) = sample(one).zip(sample(other)) else { return false };
    let but_memory = |node: &Node| Resources { memory: 0, ..node.allocatable.clone() };
    let [memory, other_memory] = [&one, &other].map(|node| node.allocatable.memory as f64);
    labels(&one).eq(labels(&other))
        && but_memory(&one) == but_memory(&other)
        && (memory - other_memory).abs() <= memory.max(other_memory) * MEMORY_TOLERANCE
}
