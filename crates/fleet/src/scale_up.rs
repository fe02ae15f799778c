//! Decides which group should grow, and by how much, for the pods that fit nowhere. It does no I/O.

mod expander;
mod packing;
#[cfg(test)]
mod tests;
mod verdict;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use coracle_model::fleet::Expander;
use coracle_model::world::Chance;
use coracle_model::{Key, Text};
use coracle_scheduler::{Node, Pod, SharedTemplate, Snapshot};
use packing::{Bins, Offer};
use rustc_hash::FxHashMap;
pub use verdict::{Obstacle, Obstacles, Verdict};

/// A pod of lower priority is not worth a node.
const LEAST_PRIORITY: i32 = -10;

pub struct Situation<'a> {
    /// The nodes that have registered, with their pods.
    pub snapshot: &'a Snapshot,
    /// The nodes that are on their way, as they will be. Each takes the place of any node of its name.
    pub upcoming: Vec<Node>,
    /// One pod for each DaemonSet.
    pub daemons: Vec<Pod>,
    pub groups: Vec<Group<'a>>,
    pub unschedulable: Vec<Pod>,
}

/// A group that the autoscaler may resize.
pub struct Group<'a> {
    pub name: Text,
    /// Its target size.
    pub size: usize,
    pub max_size: usize,
    /// The zone of each node that it could still add, in the order in which it would.
    pub next_zones: Vec<Text>,
    pub foresee: Foresee<'a>,
}

/// Makes the node of this name in this zone.
pub type Foresee<'a> = Box<dyn Fn(&str, &Text) -> Node + 'a>;

#[derive(Debug, PartialEq)]
pub struct Plan {
    pub growth: Option<Growth>,
    /// One for each unschedulable pod.
    pub verdicts: BTreeMap<Key, Verdict>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Growth {
    pub group: Text,
    pub from: usize,
    pub to: usize,
    pub max_size: usize,
}

/// One group grows at a time. The pods that another would help get their turn in the next plan.
pub fn plan(situation: Situation, expander: Expander, chance: &mut Chance) -> Plan {
    let Situation { snapshot, upcoming, daemons, groups, unschedulable } = situation;
    let mut snapshot = snapshot.clone();
    let mut verdicts = BTreeMap::new();
    let mut candidates = Vec::new();
    for pod in unschedulable {
        match exemption(&pod, &snapshot) {
            Some(verdict) => {
                verdicts.insert(pod.key.clone(), verdict.clone());
                if let Verdict::AwaitsPreemption(node) = verdict {
                    snapshot.add_pod(pod, &node);
                }
            }
            None => candidates.push(pod),
        }
    }
    let homeless = seat_without_growing(&mut snapshot, upcoming, &daemons, largest_first(candidates), &mut verdicts);
    let offers: Vec<_> = groups.iter().map(|group| Offer::of(group, &mut snapshot, &daemons, &homeless)).collect();
    let chosen = expander::choose(expander, &offers, chance);
    for (index, pod) in homeless.iter().enumerate() {
        let verdict = match offers.iter().find(|offer| offer.outcomes[index].is_ok()) {
            Some(_) if chosen.is_some_and(|offer| offer.outcomes[index].is_ok()) => Verdict::Triggers,
            Some(offer) => Verdict::AwaitsTurn(offer.group.name.clone()),
            None => {
                let obstacle = |offer: &Offer| Some((offer.group.name.clone(), offer.outcomes[index].clone().err()?));
                Verdict::Unhelped(Obstacles(offers.iter().filter_map(obstacle).collect()))
            }
        };
        verdicts.insert(pod.key.clone(), verdict);
    }
    let growth = chosen.map(|Offer { group, nodes, .. }| Growth {
        group: group.name.clone(),
        from: group.size,
        to: group.size + nodes,
        max_size: group.max_size,
    });
    Plan { growth, verdicts }
}

fn exemption(pod: &Pod, snapshot: &Snapshot) -> Option<Verdict> {
    if pod.priority < LEAST_PRIORITY {
        Some(Verdict::Expendable)
    } else if pod.controller.as_ref().is_some_and(|(kind, _)| kind == "DaemonSet") {
        Some(Verdict::Daemon)
    } else {
        snapshot.host(&pod.nominated_node).map(|host| Verdict::AwaitsPreemption(host.node.name.clone()))
    }
}

/// By priority and then by size, with the pods of one template side by side.
fn largest_first(mut pods: Vec<Pod>) -> Vec<Pod> {
    let mut families = FxHashMap::<SharedTemplate, usize>::default();
    pods.sort_by_cached_key(|pod| {
        let next = families.len();
        let family = *families.entry(pod.template().clone()).or_insert(next);
        // A core weighs as much as 4 GiB, as on most machines.
        let size = pod.requests.cpu.saturating_add(pod.requests.memory / ((4 << 30) / 1000));
        (Reverse(pod.priority), Reverse(size), family)
    });
    pods
}

/// Puts pods on the nodes that are there or on their way, and returns the rest.
fn seat_without_growing(
    snapshot: &mut Snapshot,
    upcoming: Vec<Node>,
    daemons: &[Pod],
    mut pods: Vec<Pod>,
    verdicts: &mut BTreeMap<Key, Verdict>,
) -> Vec<Pod> {
    let mut awaited: Vec<_> = upcoming.iter().map(|node| node.name.clone()).collect();
    awaited.sort();
    upcoming.into_iter().for_each(|node| packing::add_with_daemons(snapshot, node, daemons));
    let mut bins = Bins::new(snapshot.hosts().map(|host| host.node.name.clone()).collect());
    pods.retain(|pod| {
        let Some(node) = bins.put(snapshot, pod) else { return true };
        let verdict =
            if awaited.binary_search(&node).is_ok() { Verdict::AwaitsNode(node) } else { Verdict::Fits(node) };
        verdicts.insert(pod.key.clone(), verdict);
        false
    });
    pods
}
