//! A number for each domain of a topology, such as the matching pods in each zone.

use crate::Snapshot;
use crate::snapshot::{Slot, TopologyId};

#[derive(Clone)]
pub struct Tally {
    pub topology: TopologyId,
    counts: Vec<i64>,
    pub total: i64,
}

impl Tally {
    pub fn new(snapshot: &Snapshot, key: &str) -> Self {
        Self { topology: snapshot.topologies.id(key), counts: Vec::new(), total: 0 }
    }

    /// The tally for `key` in a list that has one for each key, added if need be.
    pub fn among<'a>(tallies: &'a mut Vec<Self>, snapshot: &Snapshot, key: &str) -> &'a mut Self {
        let new = Self::new(snapshot, key);
        let index = tallies.iter().position(|tally| tally.topology == new.topology).unwrap_or_else(|| {
            tallies.push(new);
            tallies.len() - 1
        });
        &mut tallies[index]
    }

    pub fn domain(&self, snapshot: &Snapshot, slot: Slot) -> Option<usize> {
        snapshot.topologies.domain(self.topology, slot)
    }

    pub fn of(&self, domain: usize) -> i64 {
        self.counts.get(domain).copied().unwrap_or(0)
    }

    /// The number of the node's domain. Nothing where the node lacks the label.
    pub fn around(&self, snapshot: &Snapshot, slot: Slot) -> Option<i64> {
        self.domain(snapshot, slot).map(|domain| self.of(domain))
    }

    /// Adds to the node's domain, if it has one.
    pub fn add(&mut self, snapshot: &Snapshot, slot: Slot, count: i64) {
        let Some(domain) = self.domain(snapshot, slot) else { return };
        self.counts.resize(self.counts.len().max(domain + 1), 0);
        self.counts[domain] += count;
        self.total += count;
    }
}
