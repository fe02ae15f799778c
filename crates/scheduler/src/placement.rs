//! The questions that a snapshot answers about a pod that is not in it.

use coracle_model::Text;
use coracle_model::world::Chance;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::filters::Filters;
use crate::{Pod, Refusal, SharedTemplate, Snapshot, Unschedulable, preemption};

const PLANS_KEPT: usize = 64;

/// What has been worked out for the templates last asked about. A clone starts empty.
#[derive(Default)]
pub struct Plans(Mutex<FxHashMap<SharedTemplate, Plan>>);

impl Clone for Plans {
    fn clone(&self) -> Self {
        Self::default()
    }
}

struct Plan {
    /// Of the snapshot's journal.
    version: u64,
    filters: Filters,
}

impl Snapshot {
    /// The best node for the pod, or every node's reason for refusing it. The snapshot is left as it is.
    pub fn place(&self, pod: &Pod, chance: &mut Chance) -> Result<Text, Unschedulable> {
        self.with_plan(pod, |plan| {
            let fitting = self.hosts.iter().filter(|(slot, _)| plan.filters.trial(self, pod, *slot).fits());
            let fitting: Vec<_> = fitting.collect();
            match fitting.get(chance.below(fitting.len())) {
                Some((_, host)) => Ok(host.node.name.clone()),
                None => Err(self.refuse(&mut plan.filters, pod)),
            }
        })
    }

    /// Whether the pod fits on this node, and why not. A node that is not there refuses as [`Refusal::NodeName`].
    pub fn check(&self, pod: &Pod, node: &str) -> Result<(), Refusal> {
        let slot = self.slot(node).ok_or(Refusal::NodeName)?;
        self.with_plan(pod, |plan| plan.filters.trial(self, pod, slot).verdict())
    }

    /// The first of `nodes` on which the pod fits. It scores and explains nothing, so it is the quick way to pack.
    pub fn first_fit<N: AsRef<str>>(&self, pod: &Pod, nodes: impl IntoIterator<Item = N>) -> Option<N> {
        let mut plan = self.take_plan(pod);
        let mut fits = |slot| plan.filters.trial(self, pod, slot).fits();
        let found = nodes.into_iter().find(|node| self.slot(node.as_ref()).is_some_and(&mut fits));
        self.keep_plan(pod, plan);
        found
    }

    fn refuse(&self, filters: &mut Filters, pod: &Pod) -> Unschedulable {
        let listed = pod.node_affinity.named_nodes();
        let refusals = self.hosts.iter().filter_map(|(slot, host)| {
            let refusal = match &listed {
                Some(names) if !names.contains(&host.node.name) => Refusal::NotListed,
                _ => filters.trial(self, pod, slot).verdict().err()?,
            };
            Some((host.node.name.clone(), refusal))
        });
        let refusals: Vec<_> = refusals.collect();
        let preemption = preemption::assess(self, filters, pod, &refusals);
        Unschedulable { refusals, contradictory: listed.is_some_and(|names| names.is_empty()), preemption }
    }

    fn with_plan<T>(&self, pod: &Pod, work: impl FnOnce(&mut Plan) -> T) -> T {
        let mut plan = self.take_plan(pod);
        let result = work(&mut plan);
        self.keep_plan(pod, plan);
        result
    }

    fn take_plan(&self, pod: &Pod) -> Plan {
        let version = self.journal.version();
        let kept = self.plans.0.lock().remove(&pod.template);
        let caught_up = kept.and_then(|mut plan| {
            self.journal.since(plan.version)?.for_each(|change| plan.filters.follow(self, change));
            Some(Plan { version, ..plan })
        });
        caught_up.unwrap_or_else(|| Plan { version, filters: Filters::new(self, &pod.template) })
    }

    fn keep_plan(&self, pod: &Pod, plan: Plan) {
        let mut plans = self.plans.0.lock();
        if plans.len() >= PLANS_KEPT {
            plans.clear();
        }
        plans.insert(pod.template.clone(), plan);
    }
}
