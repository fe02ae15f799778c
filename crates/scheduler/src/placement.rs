//! The questions that a snapshot answers about a pod that is not in it. None of them changes the snapshot.

use coracle_model::Text;
use coracle_model::world::Chance;

use crate::filters::Filters;
use crate::plan::Plan;
use crate::snapshot::Slot;
use crate::{Pod, Refusal, Snapshot, Unschedulable, preemption};

impl Snapshot {
    /// The best node for the pod, or every node's reason for refusing it.
    pub fn place(&self, pod: &Pod, chance: &mut Chance) -> Result<Text, Unschedulable> {
        self.with_plan(pod, |plan| match self.choose(plan, pod, chance) {
            Some(slot) => Ok(self.hosts[slot].node.name.clone()),
            None => Err(self.refuse(&mut plan.filters, pod)),
        })
    }

    /// Whether the pod fits on this node, and why not. A node that is not there refuses as [`Refusal::NodeName`].
    pub fn check(&self, pod: &Pod, node: &str) -> Result<(), Refusal> {
        let slot = self.slot(node).ok_or(Refusal::NodeName)?;
        self.with_plan(pod, |plan| plan.filters.trial(self, pod, slot).verdict())
    }

    /// The first of `nodes` on which the pod fits. It scores and explains nothing, so it is the quick way to pack.
    pub fn first_fit<N: AsRef<str>>(&self, pod: &Pod, nodes: impl IntoIterator<Item = N>) -> Option<N> {
        self.with_plan(pod, |plan| {
            let mut fits = |slot| plan.filters.trial(self, pod, slot).fits();
            nodes.into_iter().find(|node| self.slot(node.as_ref()).is_some_and(&mut fits))
        })
    }

    /// Every node on which the pod fits, with its score. Upstream's scheduler logs the same totals.
    pub fn scores(&self, pod: &Pod) -> Vec<(Text, i64)> {
        let unbound = Pod { node_name: Text::default(), ..pod.clone() };
        let every = 0..self.slot_limit();
        let (slots, totals) = self.with_plan(pod, |plan| plan.rank(self, &unbound, every, self.hosts.len()));
        slots.into_iter().map(|slot| self.hosts[slot].node.name.clone()).zip(totals).collect()
    }

    fn choose(&self, plan: &mut Plan, pod: &Pod, chance: &mut Chance) -> Option<Slot> {
        let mut if_fits = |node: &str| self.slot(node).filter(|slot| plan.filters.trial(self, pod, *slot).fits());
        if !pod.node_name.is_empty() {
            return if_fits(&pod.node_name);
        }
        if let Some(mut names) = pod.node_affinity.named_nodes().filter(|names| names.len() < 2) {
            return if_fits(names.pop_first()?);
        }
        if let Some(nominated) = if_fits(&pod.nominated_node) {
            return Some(nominated);
        }
        let (slots, totals) = plan.rank(self, pod, self.scattered_slots(chance), nodes_to_score(self.hosts.len()));
        let top = totals.iter().max()?;
        let mut best = slots.iter().zip(&totals).filter(|(_, total)| *total == top);
        best.nth(chance.below(best.clone().count())).map(|(slot, _)| *slot)
    }

    /// Every slot once, vacant ones too, from a random start and in long strides. Any run of them is a fair sample,
    /// even where the nodes of one zone or group were added together.
    pub(crate) fn scattered_slots(&self, chance: &mut Chance) -> impl Iterator<Item = Slot> + use<> {
        let limit = self.slot_limit();
        let golden_section = limit * 618 / 1000;
        let stride = (golden_section..limit).find(|stride| are_coprime(*stride, limit)).unwrap_or(1);
        let mut slot = chance.below(limit);
        (0..limit).map(move |_| {
            slot = (slot + stride).checked_sub(limit).unwrap_or(slot + stride);
            slot
        })
    }

    fn refuse(&self, filters: &mut Filters, pod: &Pod) -> Unschedulable {
        let listed = pod.node_affinity.named_nodes();
        let refusals = self.hosts.iter().filter_map(|(slot, host)| match &listed {
            Some(names) if !names.contains(&host.node.name) => Some((slot, Refusal::NotListed)),
            _ => filters.trial(self, pod, slot).verdict().err().map(|refusal| (slot, refusal)),
        });
        let refusals: Vec<_> = refusals.collect();
        let named = |(slot, refusal): (Slot, _)| (self.hosts[slot].node.name.clone(), refusal);
        Unschedulable {
            preemption: preemption::assess(self, filters, pod, &refusals),
            refusals: refusals.into_iter().map(named).collect(),
            contradictory: listed.is_some_and(|names| names.is_empty()),
        }
    }
}

/// Upstream's default `percentageOfNodesToScore`: a large cluster is searched only until this many nodes fit.
fn nodes_to_score(nodes: usize) -> usize {
    let percent = 50_usize.saturating_sub(nodes / 125).max(5);
    (nodes * percent / 100).max(100)
}

fn are_coprime(a: usize, b: usize) -> bool {
    if b == 0 { a == 1 } else { are_coprime(b, a % b) }
}
