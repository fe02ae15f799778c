//! Making room for a pod by evicting pods of lower priority.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use coracle_model::Text;
use coracle_model::selector::Selector;
use coracle_model::time::Timestamp;
use coracle_model::world::Chance;

use crate::filters::{Filters, Trial};
use crate::snapshot::Slot;
use crate::{Pod, Preemption, Refusal, Snapshot};

/// A PodDisruptionBudget. Preemption avoids breaking one, but does where it must.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    pub namespace: Text,
    /// Empty, it covers no pod.
    pub selector: Selector,
    pub disruptions_allowed: i64,
    /// The names of the pods that `disruptions_allowed` already counts as gone.
    pub disrupted: BTreeSet<Text>,
}

impl Budget {
    fn is_spent_by(&self, pod: &Pod) -> bool {
        self.namespace == pod.namespace
            && !self.selector.is_empty()
            && !pod.labels.is_empty()
            && self.selector.matches(&pod.labels)
            && !self.disrupted.contains(&pod.key.name)
    }
}

/// The pods to evict from a node so that another fits there.
#[derive(Clone, Debug)]
pub struct Victims {
    pub node: Text,
    pub pods: Vec<Pod>,
}

/// Of two ways to make room, the lesser is better. The fields are in the order in which they decide.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Harm {
    beyond_budget: usize,
    highest_priority: i32,
    /// Each is counted from the lowest possible priority, so that every victim adds to it.
    summed_priorities: i64,
    victims: usize,
    /// Of the most important victim. The later, the less work is lost.
    start: Reverse<Timestamp>,
}

struct Candidate<'a> {
    pod: &'a Pod,
    start: Timestamp,
    beyond_budget: bool,
}

impl Candidate<'_> {
    /// The most important pod is the least.
    fn rank(&self) -> (Reverse<i32>, Timestamp) {
        (Reverse(self.pod.priority), self.start)
    }
}

/// Whether evicting would help a pod that every node refuses.
pub fn assess(snapshot: &Snapshot, filters: &mut Filters, pod: &Pod, refusals: &[(Slot, Refusal)]) -> Preemption {
    if pod.never_preempts {
        return Preemption::Forbidden;
    }
    let open = refusals.iter().filter(|(_, refusal)| refusal.yields_to_preemption()).map(|(slot, _)| *slot);
    let is_leaving = |peer: &Pod| peer.preempted && peer.terminating;
    let nominated = snapshot.slot(&pod.nominated_node).filter(|slot| open.clone().any(|open| open == *slot));
    if nominated.is_some_and(|slot| lower_pods(snapshot, pod, slot).any(is_leaving)) {
        return Preemption::UnderWay;
    }
    let outranks_any = snapshot.cohorts.lowest_priority().is_some_and(|lowest| lowest < pod.priority);
    let (mut without_victims, mut remaining) = (0, Vec::new());
    for slot in open {
        let trial = outranks_any.then(|| without_lower_pods(snapshot, filters, pod, slot)).flatten();
        match trial.map(|mut trial| trial.verdict()) {
            None => without_victims += 1,
            Some(Ok(())) => return Preemption::Possible,
            Some(Err(refusal)) => remaining.push(refusal),
        }
    }
    Preemption::Futile { without_victims, remaining }
}

fn lower_pods<'a>(snapshot: &'a Snapshot, pod: &'a Pod, slot: Slot) -> impl Iterator<Item = &'a Pod> {
    snapshot.hosts[slot].pods.iter().filter(|peer| peer.priority < pod.priority)
}

/// Nothing where the node has no pod of lower priority.
fn without_lower_pods<'a>(
    snapshot: &'a Snapshot,
    filters: &'a mut Filters,
    pod: &'a Pod,
    slot: Slot,
) -> Option<Trial<'a>> {
    let mut lower = lower_pods(snapshot, pod, slot).peekable();
    lower.peek()?;
    let mut trial = filters.trial(snapshot, pod, slot);
    lower.for_each(|peer| trial.remove(peer));
    Some(trial)
}

impl Snapshot {
    /// The least harmful way to make room for a pod that no node takes. `start_time` gives a pod's `status.startTime`.
    /// As upstream does, it compares only a sample of a large cluster's nodes.
    pub fn preempt(
        &self,
        pod: &Pod,
        budgets: &[Budget],
        start_time: impl Fn(&Pod) -> Option<Timestamp>,
        chance: &mut Chance,
    ) -> Option<Victims> {
        let enough = (self.hosts.len() / 10).max(100);
        let mut ways = Vec::new();
        let mut within_budgets = false;
        self.with_plan(pod, |plan| {
            for slot in self.scattered_slots(chance).filter(|slot| self.hosts.contains(*slot)) {
                if !plan.filters.trial(self, pod, slot).verdict().is_err_and(|refusal| refusal.yields_to_preemption()) {
                    continue;
                }
                let Some(mut trial) = without_lower_pods(self, &mut plan.filters, pod, slot) else { continue };
                if !trial.fits() {
                    continue;
                }
                let victims = spare(trial, candidates(lower_pods(self, pod, slot), budgets, &start_time));
                let Some(harm) = harm(&victims) else { continue };
                within_budgets |= harm.beyond_budget == 0;
                ways.push((harm, slot, victims.iter().map(|victim| victim.pod.clone()).collect()));
                if within_budgets && ways.len() >= enough {
                    break;
                }
            }
        });
        let (_, slot, pods) = ways.into_iter().min_by(|a, b| a.0.cmp(&b.0))?;
        Some(Victims { node: self.hosts[slot].node.name.clone(), pods })
    }
}

/// In the order in which to spare them: those that a budget protects, and then the most important.
fn candidates<'a>(
    pods: impl Iterator<Item = &'a Pod>,
    budgets: &[Budget],
    start_time: impl Fn(&Pod) -> Option<Timestamp>,
) -> Vec<Candidate<'a>> {
    let candidate = |pod| Candidate { pod, start: start_time(pod).unwrap_or(Timestamp::MAX), beyond_budget: false };
    let mut candidates: Vec<_> = pods.map(candidate).collect();
    candidates.sort_by_key(Candidate::rank);
    for budget in budgets {
        let covered = candidates.iter_mut().filter(|candidate| budget.is_spent_by(candidate.pod));
        let allowed = budget.disruptions_allowed.try_into().unwrap_or(0);
        covered.skip(allowed).for_each(|candidate| candidate.beyond_budget = true);
    }
    candidates.sort_by_key(|candidate| !candidate.beyond_budget);
    candidates
}

/// Puts back each candidate beside which the pod still fits, and returns the others.
fn spare<'a>(mut trial: Trial<'a>, mut candidates: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
    candidates.retain(|candidate| {
        trial.add(candidate.pod);
        let must_go = !trial.fits();
        if must_go {
            trial.remove(candidate.pod);
        }
        must_go
    });
    candidates
}

fn harm(victims: &[Candidate]) -> Option<Harm> {
    let most_important = victims.iter().min_by_key(|victim| victim.rank())?;
    Some(Harm {
        beyond_budget: victims.iter().filter(|victim| victim.beyond_budget).count(),
        highest_priority: most_important.pod.priority,
        summed_priorities: victims.iter().map(|victim| i64::from(victim.pod.priority) - i64::from(i32::MIN)).sum(),
        victims: victims.len(),
        start: Reverse(most_important.start),
    })
}
