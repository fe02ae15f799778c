//! Which of the nodes that fit is best: the scores of upstream's default profile, with its weights.

mod images;
mod pod_affinity;
mod resources;
mod topology_spread;

use coracle_model::views::{Taint, TaintEffect};
use images::ImageLocality;
use pod_affinity::PodAffinity;
use topology_spread::TopologySpread;

use crate::filters::Placements;
use crate::snapshot::Slot;
use crate::{Host, SharedTemplate, Snapshot, Template};

/// Each score runs from 0 to this, before it is weighted.
const BEST: i64 = 100;

const TAINTS_WEIGHT: i64 = 3;
const NODE_AFFINITY_WEIGHT: i64 = 2;
const TOPOLOGY_SPREAD_WEIGHT: i64 = 2;
const POD_AFFINITY_WEIGHT: i64 = 2;

/// The part of a node's score that depends on no other node, and so holds until a pod comes or goes there.
#[derive(Clone, Copy)]
pub struct Merits {
    /// Allocation, balance and image locality, which each have a weight of 1.
    absolute: i32,
    /// `PreferNoSchedule` taints that the pod does not tolerate.
    taints: i32,
    /// The weights of the preferred node affinity terms that match.
    preferences: i32,
}

/// The scores for one template, with the counts of other pods that they go by.
pub struct Scores {
    template: SharedTemplate,
    images: ImageLocality,
    spread: TopologySpread,
    affinity: PodAffinity,
}

impl Scores {
    pub fn new(snapshot: &Snapshot, template: &SharedTemplate) -> Self {
        let mut scores = Self {
            template: template.clone(),
            images: ImageLocality::new(snapshot, template),
            spread: TopologySpread::new(snapshot, template),
            affinity: PodAffinity::default(),
        };
        let terms = template.preferred_peers.iter().flat_map(|(_, term)| &term.label_selector);
        for cohort in snapshot.cohorts.candidates(scores.spread.selectors().chain(terms), true) {
            scores.count(snapshot, &cohort.template, cohort.placements());
        }
        scores
    }

    pub fn count(&mut self, snapshot: &Snapshot, peer: &Template, placements: impl Placements) {
        self.spread.count(snapshot, &self.template, peer, placements.clone());
        self.affinity.count(snapshot, &self.template, peer, placements);
    }

    pub fn merits(&self, snapshot: &Snapshot, host: &Host) -> Merits {
        let pod = &self.template;
        let deters =
            |taint: &&Taint| taint.effect == TaintEffect::PreferNoSchedule && !taint.is_tolerated_by(&pod.tolerations);
        let preferences = pod.node_affinity.preferred.iter().filter(|(_, term)| term.matches(&host.node));
        let absolute = resources::allocation(snapshot.scoring_strategy, pod, host)
            + resources::balance(pod, host)
            + self.images.score(&host.node);
        Merits {
            absolute: absolute as i32,
            taints: host.node.taints.iter().filter(deters).count() as i32,
            preferences: preferences.map(|(weight, _)| weight).sum::<i64>() as i32,
        }
    }

    /// The whole score of each node. Most of its parts are relative to the best among these nodes.
    pub fn totals(&self, snapshot: &Snapshot, slots: &[Slot], merits: &[Merits]) -> Vec<i64> {
        let most_taints = merits.iter().map(|merits| merits.taints).max().unwrap_or(0);
        let most_preferences = merits.iter().map(|merits| merits.preferences).max().unwrap_or(0);
        let share = |part: i32, whole: i32| if whole == 0 { 0 } else { BEST * i64::from(part) / i64::from(whole) };
        let own = |merits: &Merits| {
            i64::from(merits.absolute)
                + TAINTS_WEIGHT * (BEST - share(merits.taints, most_taints))
                + NODE_AFFINITY_WEIGHT * share(merits.preferences, most_preferences)
        };
        let mut totals: Vec<_> = merits.iter().map(own).collect();
        let mut add = |weight: i64, scores: Vec<i64>| {
            totals.iter_mut().zip(scores).for_each(|(total, score)| *total += weight * score);
        };
        add(TOPOLOGY_SPREAD_WEIGHT, self.spread.scores(snapshot, slots));
        add(POD_AFFINITY_WEIGHT, self.affinity.scores(snapshot, slots));
        totals
    }
}
