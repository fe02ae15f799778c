//! Required pod affinity and anti-affinity, the pod's own and that of the pods already placed.

use coracle_model::Key;

use super::{Obstacle, Placements};
use crate::snapshot::Slot;
use crate::tally::Tally;
use crate::{PeerTerm, Pod, Snapshot, Template};

pub struct PodAffinity {
    /// For each affinity term, the pods that match all of them.
    wanted: Vec<Tally>,
    /// The pod matches its own affinity terms, so the first of its kind may go anywhere.
    wants_itself: bool,
    /// For each anti-affinity term, the pods that match it.
    avoided: Vec<Tally>,
    /// For each topology key, the anti-affinity terms of other pods that match this one.
    repelling: Vec<Tally>,
}

impl PodAffinity {
    pub fn new(snapshot: &Snapshot, pod: &Template) -> Self {
        let tallies = |terms: &[PeerTerm]| terms.iter().map(|term| Tally::new(snapshot, &term.topology_key)).collect();
        Self {
            wanted: tallies(&pod.affinity),
            wants_itself: pod.affinity.iter().all(|term| snapshot.selects(term, pod)),
            avoided: tallies(&pod.anti_affinity),
            repelling: Vec::new(),
        }
    }

    pub fn count(&mut self, snapshot: &Snapshot, pod: &Template, peer: &Template, placements: impl Placements) {
        let add = |tally: &mut Tally| placements.clone().for_each(|(slot, count)| tally.add(snapshot, slot, count));
        if pod.affinity.iter().all(|term| snapshot.selects(term, peer)) {
            self.wanted.iter_mut().for_each(add);
        }
        for (term, tally) in pod.anti_affinity.iter().zip(&mut self.avoided) {
            if snapshot.selects(term, peer) {
                add(tally);
            }
        }
        for term in peer.anti_affinity.iter().filter(|term| snapshot.selects(term, pod)) {
            add(Tally::among(&mut self.repelling, snapshot, &term.topology_key));
        }
    }

    pub fn check(&self, snapshot: &Snapshot, slot: Slot) -> Result<(), Obstacle<'static>> {
        let is_first = || self.wants_itself && self.wanted.iter().all(|tally| tally.total == 0);
        let unmet = |tally: &Tally| tally.around(snapshot, slot).is_none_or(|peers| peers == 0 && !is_first());
        let occupied = |tally: &Tally| tally.around(snapshot, slot).is_some_and(|peers| peers > 0);
        if let Some(term) = self.wanted.iter().position(unmet) {
            Err(Obstacle::Affinity(term))
        } else if let Some(term) = self.avoided.iter().position(occupied) {
            Err(Obstacle::AntiAffinity(term))
        } else if self.repelling.iter().any(occupied) {
            Err(Obstacle::PeersAntiAffinity)
        } else {
            Ok(())
        }
    }
}

/// A pod near the node that `term` selects.
pub fn avoided_peer(snapshot: &Snapshot, term: &PeerTerm, slot: Slot) -> Option<Key> {
    let avoids = |peer: &Template, at| snapshot.selects(term, peer) && are_near(snapshot, term, slot, at);
    find_peer(snapshot, slot, Some(term), avoids)
}

/// A pod near the node whose anti-affinity selects `pod`.
pub fn repelling_peer(snapshot: &Snapshot, pod: &Template, slot: Slot) -> Option<Key> {
    let repels = |term, at| snapshot.selects(term, pod) && are_near(snapshot, term, slot, at);
    find_peer(snapshot, slot, None, |peer, at| peer.anti_affinity.iter().any(|term| repels(term, at)))
}

fn are_near(snapshot: &Snapshot, term: &PeerTerm, one: Slot, other: Slot) -> bool {
    let label = |slot: Slot| snapshot.hosts[slot].node.labels.get(&term.topology_key);
    label(one).is_some() && label(one) == label(other)
}

/// Looks on the node itself, then among the pods that `term` may select or, without one, those that have terms.
fn find_peer<'a>(
    snapshot: &'a Snapshot,
    slot: Slot,
    term: Option<&PeerTerm>,
    is_it: impl Fn(&'a Template, Slot) -> bool,
) -> Option<Key> {
    let on = |at: Slot| {
        let host = &snapshot.hosts[at];
        let peer: Option<&Pod> = host.pods.iter().chain(&host.nominees).find(|peer| is_it(peer, at));
        peer.map(|peer| peer.key.clone())
    };
    on(slot).or_else(|| {
        let selector = term.and_then(|term| term.label_selector.as_ref());
        let mut cohorts = snapshot.cohorts.candidates(selector, term.is_none()).into_iter();
        cohorts
            .find_map(|cohort| cohort.placements().find(|(at, _)| is_it(&cohort.template, *at)))
            .and_then(|(at, _)| on(at))
    })
}
