//! Decides which of a DaemonSet's pods to create and delete, and counts them for its status.

use coracle_model::views::IntOrPercent;
use coracle_model::{Labels, Text};
use serde::{Deserialize, Serialize};

use super::DaemonSet;
use super::manifest::GENERATION_LABEL;
use super::nodes::{Fit, Site};
use crate::pods::{Availability, Pod};

pub struct Survey<'a> {
    pub set: &'a DaemonSet,
    /// Of the current revision.
    pub hash: &'a Text,
    pub availability: Availability,
    pub sites: Vec<Site>,
}

#[derive(Default)]
pub struct Plan {
    /// The names of nodes.
    pub create: Vec<Text>,
    pub delete: Vec<Pod>,
    /// Pods that have failed or succeeded. They are replaced once they have been deleted.
    pub ended: Vec<Pod>,
}

/// Each is a number of nodes.
#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Counts {
    desired_number_scheduled: usize,
    current_number_scheduled: usize,
    updated_number_scheduled: usize,
    number_misscheduled: usize,
    number_ready: usize,
    number_available: usize,
    number_unavailable: usize,
}

/// The pods that a node keeps: at most one of the current template, and one of an earlier one.
struct Pair<'a> {
    site: &'a Site,
    new: Option<&'a Pod>,
    old: Option<&'a Pod>,
}

impl Survey<'_> {
    pub fn plan(&self) -> Plan {
        let strategy = &self.set.spec.update_strategy;
        let rolls = strategy.r#type == "RollingUpdate";
        let limit = |limit: &Option<IntOrPercent>| {
            let count = limit.as_ref().filter(|_| rolls).map_or(0, |it| it.of_rounded_up(self.wanted().count() as i64));
            usize::try_from(count).unwrap_or(0)
        };
        let surge = limit(&strategy.rolling_update.max_surge);
        let mut plan = Plan::default();
        let pairs: Vec<_> = self.sites.iter().map(|site| self.tidy(site, surge > 0, &mut plan)).collect();
        if surge > 0 {
            self.roll_with_surge(&pairs, surge, &mut plan);
        } else if rolls {
            self.roll_in_place(&pairs, limit(&strategy.rolling_update.max_unavailable).max(1), &mut plan);
        }
        plan
    }

    /// Fills an empty node, and clears away what a node should not have.
    fn tidy<'a>(&self, site: &'a Site, surges: bool, plan: &mut Plan) -> Pair<'a> {
        let mut pair = Pair { site, new: None, old: None };
        for pod in site.pods.iter().filter(|pod| !pod.meta().is_terminating()) {
            let has_room = surges || (pair.new.is_none() && pair.old.is_none());
            let place = if self.is_updated(pod) { &mut pair.new } else { &mut pair.old };
            if site.fit != Fit::Unwanted && pod.phase.is_finished() {
                plan.ended.push(pod.clone());
            } else if site.fit != Fit::Unwanted && has_room && place.is_none() {
                *place = Some(pod);
            } else {
                plan.delete.push(pod.clone());
            }
        }
        // Without surge, a node never runs two pods: not even one that is still stopping.
        let is_vacant = site.pods.iter().all(|pod| surges && pod.meta().is_terminating());
        if site.fit == Fit::Wanted && is_vacant {
            plan.create.push(site.node.clone());
        }
        pair
    }

    fn roll_in_place(&self, pairs: &[Pair], max_unavailable: usize, plan: &mut Plan) {
        let is_down = |pair: &&Pair| match pair.new.or(pair.old) {
            Some(pod) => !self.availability.holds_for(pod),
            None => pair.site.fit == Fit::Wanted,
        };
        let room = max_unavailable.saturating_sub(pairs.iter().filter(is_down).count());
        let (up, down): (Vec<_>, Vec<_>) =
            pairs.iter().filter_map(|pair| pair.old).partition(|pod| self.availability.holds_for(pod));
        plan.delete.extend(down.into_iter().chain(up.into_iter().take(room)).cloned());
    }

    fn roll_with_surge(&self, pairs: &[Pair], max_surge: usize, plan: &mut Plan) {
        let is_up = |pod: &Pod| self.availability.holds_for(pod);
        let (mut surging, mut waiting, mut misplaced) = (0, Vec::new(), Vec::new());
        for Pair { site, new, old } in pairs {
            let Some(old) = *old else { continue };
            match (new, site.fit == Fit::Wanted) {
                (Some(new), _) if is_up(new) || !old.ready => plan.delete.push(old.clone()),
                (Some(_), _) => surging += 1,
                (None, true) if is_up(old) => waiting.push(site.node.clone()),
                (None, true) => plan.create.push(site.node.clone()),
                (None, false) if is_up(old) => misplaced.push(old.clone()),
                (None, false) => plan.delete.push(old.clone()),
            }
        }
        plan.create.extend(waiting.into_iter().take(max_surge.saturating_sub(surging)));
        // An old pod that gets no successor goes only while enough nodes are served without it.
        let served = pairs.iter().filter(|pair| pair.new.into_iter().chain(pair.old).any(is_up)).count();
        plan.delete.extend(misplaced.into_iter().take(served.saturating_sub(self.wanted().count())));
    }

    pub fn counts(&self) -> Counts {
        let count =
            |counts: &dyn Fn(&Pod) -> bool| self.wanted().filter(|site| site.pods.first().is_some_and(counts)).count();
        let (desired, available) = (self.wanted().count(), count(&|pod| self.availability.holds_for(pod)));
        Counts {
            desired_number_scheduled: desired,
            current_number_scheduled: count(&|_| true),
            updated_number_scheduled: count(&|pod| self.is_updated(pod)),
            number_misscheduled: self
                .sites
                .iter()
                .filter(|site| site.fit != Fit::Wanted && !site.pods.is_empty())
                .count(),
            number_ready: count(&|pod| pod.ready),
            number_available: available,
            number_unavailable: desired - available,
        }
    }

    fn wanted(&self) -> impl Iterator<Item = &Site> {
        self.sites.iter().filter(|site| site.fit == Fit::Wanted)
    }

    fn is_updated(&self, pod: &Pod) -> bool {
        let labels = &pod.meta().labels;
        labels.get(Labels::REVISION) == Some(self.hash)
            || labels.get(GENERATION_LABEL).is_some_and(|it| self.set.template_generation() == Some(it))
    }
}
