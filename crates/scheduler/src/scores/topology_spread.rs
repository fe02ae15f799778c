//! The score for topology spread constraints that say `ScheduleAnyway`, and for the two that pods have by default.

use coracle_model::selector::Selector;
use coracle_model::{Labels, Text};

use super::BEST;
use crate::filters::Placements;
use crate::snapshot::Slot;
use crate::tally::Tally;
use crate::{Snapshot, SpreadConstraint, Template};

const DEFAULT_SKEWS: [(&str, i32); 2] = [(Labels::HOSTNAME, 3), (Labels::ZONE, 5)];

pub struct TopologySpread {
    spreads: Vec<(SpreadConstraint, Tally)>,
    /// A pod's own constraints leave out a node that lacks any of their labels. The defaults do not.
    needs_every_label: bool,
}

impl TopologySpread {
    pub fn new(snapshot: &Snapshot, pod: &Template) -> Self {
        let constraints = match pod.spread.as_slice() {
            [] => default_constraints(snapshot.kin_selector(pod)),
            own => own.iter().filter(|constraint| !constraint.is_required()).cloned().collect(),
        };
        let with_tally = |constraint: SpreadConstraint| {
            let tally = Tally::new(snapshot, &constraint.topology_key);
            (constraint, tally)
        };
        Self { spreads: constraints.into_iter().map(with_tally).collect(), needs_every_label: !pod.spread.is_empty() }
    }

    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.spreads.iter().flat_map(|(constraint, _)| &constraint.label_selector)
    }

    fn covers(&self, snapshot: &Snapshot, slot: Slot) -> bool {
        !self.needs_every_label || self.spreads.iter().all(|(_, tally)| tally.domain(snapshot, slot).is_some())
    }

    pub fn count(&mut self, snapshot: &Snapshot, pod: &Template, peer: &Template, placements: impl Placements) {
        for which in 0..self.spreads.len() {
            if !self.spreads[which].0.counts(pod, peer) {
                continue;
            }
            for (slot, count) in placements.clone() {
                if self.covers(snapshot, slot) && self.spreads[which].0.includes(pod, &snapshot.hosts[slot].node) {
                    self.spreads[which].1.add(snapshot, slot, count);
                }
            }
        }
    }

    /// Empty where the pod has nothing to spread from.
    pub fn scores(&self, snapshot: &Snapshot, slots: &[Slot]) -> Vec<i64> {
        if self.spreads.is_empty() {
            return Vec::new();
        }
        let covered: Vec<_> = slots.iter().copied().filter(|slot| self.covers(snapshot, *slot)).collect();
        let crowding = self.crowding(snapshot, &covered);
        let (least, most) = crowding.iter().fold((i64::MAX, 0), |(least, most), it| (least.min(*it), most.max(*it)));
        let score = |crowding: i64| if most == 0 { BEST } else { BEST * (most + least - crowding) / most };
        let mut scored = covered.into_iter().zip(crowding).peekable();
        let of = |slot: &Slot| scored.next_if(|(next, _)| next == slot).map_or(0, |(_, crowding)| score(crowding));
        slots.iter().map(of).collect()
    }

    /// The matching pods around each node. One weighs more where there are more domains to choose from, and a
    /// generous `maxSkew` waters the differences down.
    fn crowding(&self, snapshot: &Snapshot, slots: &[Slot]) -> Vec<i64> {
        let mut crowding = vec![0.0; slots.len()];
        for (constraint, tally) in &self.spreads {
            let column = snapshot.topologies.column(tally.topology);
            let domains = match constraint.topology_key.as_str() {
                Labels::HOSTNAME => slots.len(),
                _ => column.distinct_among(slots),
            };
            let (weight, allowance) = (((domains + 2) as f64).ln(), f64::from(constraint.max_skew) - 1.0);
            for (crowding, slot) in crowding.iter_mut().zip(slots) {
                if let Some(domain) = column.domain(*slot) {
                    *crowding += tally.of(domain) as f64 * weight + allowance;
                }
            }
        }
        // None is negative, so this rounds, and far faster than `round` does on a baseline x86-64.
        crowding.into_iter().map(|crowding| (crowding + 0.5) as i64).collect()
    }
}

fn default_constraints(kin: Selector) -> Vec<SpreadConstraint> {
    let constraint = |(key, max_skew)| SpreadConstraint {
        topology_key: Text::new_static(key),
        max_skew,
        label_selector: Some(kin.clone()),
        ..SpreadConstraint::default()
    };
    if kin.is_empty() { Vec::new() } else { DEFAULT_SKEWS.map(constraint).into() }
}
