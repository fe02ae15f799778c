//! Placed pods grouped by template and indexed by label, so that a selector costs what it matches.

use std::collections::BTreeSet;

use coracle_model::Text;
use coracle_model::selector::{Operator, Requirement, Selector};
use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;

use super::Slot;
use crate::SharedTemplate;

/// The pods of one template.
#[derive(Clone)]
pub struct Cohort {
    pub template: SharedTemplate,
    /// How many are on each node.
    counts: FxHashMap<Slot, i64>,
}

#[derive(Clone, Default)]
pub struct Cohorts {
    cohorts: Slab<Cohort>,
    by_template: FxHashMap<SharedTemplate, usize>,
    by_label: FxHashMap<(Text, Text), FxHashSet<usize>>,
    with_peer_terms: FxHashSet<usize>,
    by_priority: BTreeSet<(i32, usize)>,
}

impl Cohorts {
    /// Returns the cohort's copy of the template, so that its pods share one.
    pub fn join(&mut self, template: &SharedTemplate, slot: Slot) -> SharedTemplate {
        let id = self.by_template.get(template).copied().unwrap_or_else(|| self.found(template));
        let cohort = &mut self.cohorts[id];
        *cohort.counts.entry(slot).or_default() += 1;
        cohort.template.clone()
    }

    fn found(&mut self, template: &SharedTemplate) -> usize {
        let id = self.cohorts.insert(Cohort { template: template.clone(), counts: FxHashMap::default() });
        self.by_template.insert(template.clone(), id);
        self.by_priority.insert((template.priority, id));
        for (key, value) in template.labels.iter() {
            self.by_label.entry((key.clone(), value.clone())).or_default().insert(id);
        }
        if !(template.affinity.is_empty() && template.anti_affinity.is_empty() && template.preferred_peers.is_empty()) {
            self.with_peer_terms.insert(id);
        }
        id
    }

    pub fn leave(&mut self, template: &SharedTemplate, slot: Slot) {
        let Some(&id) = self.by_template.get(template) else { return };
        let counts = &mut self.cohorts[id].counts;
        if let Some(count @ 2..) = counts.remove(&slot) {
            counts.insert(slot, count - 1);
        }
        if counts.is_empty() {
            self.disband(id, template);
        }
    }

    fn disband(&mut self, id: usize, template: &SharedTemplate) {
        self.cohorts.remove(id);
        self.by_template.remove(template);
        self.with_peer_terms.remove(&id);
        self.by_priority.remove(&(template.priority, id));
        for (key, value) in template.labels.iter() {
            let label = (key.clone(), value.clone());
            if self.by_label.get_mut(&label).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                self.by_label.remove(&label);
            }
        }
    }

    pub fn lowest_priority(&self) -> Option<i32> {
        self.by_priority.first().map(|(priority, _)| *priority)
    }

    /// Every cohort that one of the selectors matches, and perhaps others, each once. With `with_peer_terms`, also
    /// those whose own affinity terms could be about some pod.
    pub fn candidates<'a>(
        &self,
        selectors: impl IntoIterator<Item = &'a Selector>,
        with_peer_terms: bool,
    ) -> Vec<&Cohort> {
        let mut ids = Vec::new();
        if with_peer_terms {
            ids.extend(&self.with_peer_terms);
        }
        for selector in selectors {
            let listing =
                selector.requirements().iter().filter(|it| matches!(it.operator, Operator::Equals | Operator::In));
            match listing.min_by_key(|it| self.listed_by(it).map(FxHashSet::len).sum::<usize>()) {
                Some(rarest) => ids.extend(self.listed_by(rarest).flatten()),
                None => ids.extend(self.cohorts.iter().map(|(id, _)| id)),
            }
        }
        ids.sort_unstable();
        ids.dedup();
        ids.into_iter().map(|id| &self.cohorts[id]).collect()
    }

    fn listed_by(&self, requirement: &Requirement) -> impl Iterator<Item = &FxHashSet<usize>> {
        requirement.values.iter().filter_map(|value| self.by_label.get(&(requirement.key.clone(), value.clone())))
    }
}

impl Cohort {
    pub fn placements(&self) -> impl Iterator<Item = (Slot, i64)> + Clone {
        self.counts.iter().map(|(slot, count)| (*slot, *count))
    }
}
