//! Topology spread constraints that say `DoNotSchedule`.

use std::collections::BTreeMap;

use super::{Obstacle, Placements};
use crate::snapshot::Slot;
use crate::tally::Tally;
use crate::{Refusal, Snapshot, Template};

pub struct TopologySpread(Vec<Spread>);

struct Spread {
    /// Among the pod's constraints.
    index: usize,
    max_skew: i64,
    min_domains: usize,
    /// 1 where the pod matches its own selector.
    own: i64,
    pods: Tally,
    /// The nodes whose pods count. A domain with none does not exist.
    nodes: Tally,
    domains: usize,
    /// For each count of pods, how many domains have it.
    levels: BTreeMap<i64, usize>,
    /// The count of the emptiest domain, or 0 while there are too few domains.
    minimum: i64,
}

impl TopologySpread {
    pub fn new(snapshot: &Snapshot, pod: &Template) -> Self {
        let required = pod.spread.iter().enumerate().filter(|(_, constraint)| constraint.is_required());
        let spreads = required.map(|(index, constraint)| Spread {
            index,
            max_skew: constraint.max_skew.into(),
            min_domains: constraint.min_domains.try_into().unwrap_or(0),
            own: constraint.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels)).into(),
            pods: Tally::new(snapshot, &constraint.topology_key),
            nodes: Tally::new(snapshot, &constraint.topology_key),
            domains: 0,
            levels: BTreeMap::new(),
            minimum: 0,
        });
        let mut spread = Self(spreads.collect());
        if !spread.0.is_empty() {
            snapshot.hosts.iter().for_each(|(slot, _)| spread.add_node(snapshot, pod, slot));
        }
        spread
    }

    /// A node takes part only if it has the labels of all the constraints.
    fn includes(&self, which: usize, snapshot: &Snapshot, pod: &Template, slot: Slot) -> bool {
        self.0.iter().all(|spread| spread.pods.domain(snapshot, slot).is_some())
            && pod.spread[self.0[which].index].includes(pod, &snapshot.hosts[slot].node)
    }

    pub fn add_node(&mut self, snapshot: &Snapshot, pod: &Template, slot: Slot) {
        for which in 0..self.0.len() {
            if self.includes(which, snapshot, pod, slot) {
                self.0[which].add_node(snapshot, slot);
            }
        }
    }

    pub fn count(&mut self, snapshot: &Snapshot, pod: &Template, peer: &Template, placements: impl Placements) {
        for which in 0..self.0.len() {
            if !pod.spread[self.0[which].index].counts(pod, peer) {
                continue;
            }
            for (slot, count) in placements.clone() {
                if self.includes(which, snapshot, pod, slot) {
                    self.0[which].add_pods(snapshot, slot, count);
                }
            }
        }
    }

    pub fn check(&self, snapshot: &Snapshot, slot: Slot) -> Result<(), Obstacle<'static>> {
        let broken = |spread: &Spread| spread.pods.around(snapshot, slot).is_none_or(|pods| !spread.allows(pods));
        self.0.iter().position(broken).map_or(Ok(()), |which| Err(Obstacle::Spread(which)))
    }

    pub fn explain(&self, snapshot: &Snapshot, slot: Slot, which: usize) -> Refusal {
        let Spread { index: constraint, ref pods, minimum, domains, .. } = self.0[which];
        match pods.around(snapshot, slot) {
            Some(matching) => Refusal::TopologySkew { constraint, matching, minimum, domains },
            None => Refusal::TopologyLabelMissing { constraint },
        }
    }
}

impl Spread {
    fn allows(&self, pods_in_domain: i64) -> bool {
        pods_in_domain + self.own - self.minimum <= self.max_skew
    }

    fn add_node(&mut self, snapshot: &Snapshot, slot: Slot) {
        if self.nodes.around(snapshot, slot) == Some(0) {
            self.domains += 1;
            self.reach_level(0);
        }
        self.nodes.add(snapshot, slot, 1);
    }

    fn add_pods(&mut self, snapshot: &Snapshot, slot: Slot, count: i64) {
        let before = self.pods.around(snapshot, slot).unwrap_or(0);
        self.pods.add(snapshot, slot, count);
        if let Some(domains @ 2..) = self.levels.remove(&before) {
            self.levels.insert(before, domains - 1);
        }
        self.reach_level(before + count);
    }

    fn reach_level(&mut self, pods: i64) {
        *self.levels.entry(pods).or_default() += 1;
        let emptiest = self.levels.keys().next().filter(|_| self.domains >= self.min_domains);
        self.minimum = emptiest.copied().unwrap_or(0);
    }
}
