//! The score for being near the pods that a pod prefers, and near those that want it.

use super::BEST;
use crate::filters::Placements;
use crate::snapshot::Slot;
use crate::tally::Tally;
use crate::{PeerTerm, Snapshot, Template};

/// What a placed pod's required affinity for the new one is worth.
const REQUIRED_WEIGHT: i64 = 1;

/// For each topology key, the summed weights of the terms that apply in each domain.
#[derive(Default)]
pub struct PodAffinity(Vec<Tally>);

impl PodAffinity {
    pub fn count(&mut self, snapshot: &Snapshot, pod: &Template, peer: &Template, placements: impl Placements) {
        let mut weigh = |weight: i64, term: &PeerTerm, about: &Template| {
            if snapshot.selects(term, about) {
                let tally = Tally::among(&mut self.0, snapshot, &term.topology_key);
                placements.clone().for_each(|(slot, count)| tally.add(snapshot, slot, weight * count));
            }
        };
        pod.preferred_peers.iter().for_each(|(weight, term)| weigh(*weight, term, peer));
        peer.preferred_peers.iter().for_each(|(weight, term)| weigh(*weight, term, pod));
        peer.affinity.iter().for_each(|term| weigh(REQUIRED_WEIGHT, term, pod));
    }

    /// Empty where no node is better than another.
    pub fn scores(&self, snapshot: &Snapshot, slots: &[Slot]) -> Vec<i64> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let weight = |slot: &Slot| self.0.iter().filter_map(|tally| tally.around(snapshot, *slot)).sum::<i64>();
        let weights: Vec<_> = slots.iter().map(weight).collect();
        let least = weights.iter().copied().min().unwrap_or(0);
        let range = weights.iter().map(|weight| weight - least).max().unwrap_or(0).max(1);
        weights.into_iter().map(|weight| (BEST as f64 * ((weight - least) as f64 / range as f64)) as i64).collect()
    }
}
