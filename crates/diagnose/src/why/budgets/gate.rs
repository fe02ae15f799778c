//! The budgets of some pods, as those pods are evicted one by one.

use std::collections::BTreeMap;
use std::rc::Rc;

use coracle_model::Key;
use coracle_model::views::{Phase, PodState, Typed};

use super::{Standing, covering};
use crate::why::stage::Stage;

#[derive(Default)]
pub struct Gate {
    covering: BTreeMap<Key, Vec<Key>>,
    accounts: BTreeMap<Key, Account>,
}

struct Account {
    standing: Rc<Standing>,
    /// How many of the pods it covers.
    covered: i64,
    healthy: i64,
}

impl Gate {
    pub fn of(stage: &Stage, pods: &[Typed<PodState>]) -> Self {
        let mut gate = Self::default();
        for pod in pods.iter().filter(|pod| pod.phase != Phase::Pending) {
            let budgets = covering(stage, &pod.object);
            for budget in &budgets {
                if let Some(account) = gate.accounts.get_mut(budget) {
                    account.covered += 1;
                } else if let Some(standing) = Standing::of(stage, budget) {
                    gate.accounts.insert(budget.clone(), Account { healthy: standing.healthy, covered: 1, standing });
                }
            }
            gate.covering.insert(pod.key().clone(), budgets);
        }
        gate
    }

    /// Whether it matters to some budget if the successors of the first pods become ready.
    pub fn may_run_out(&self) -> bool {
        self.accounts.values().any(|it| (1..it.covered).contains(&it.standing.allowed()))
    }

    /// The budgets for which the pod's eviction would be refused now.
    pub fn holders(&self, pod: &Typed<PodState>) -> &[Key] {
        match self.covering.get(pod.key()).map(Vec::as_slice).unwrap_or_default() {
            [only] if self.accounts.get(only).is_none_or(|it| it.standing.lets_go(pod, it.healthy)) => &[],
            budgets => budgets,
        }
    }

    /// Each budget that holds one of `pods` back, with the first such pod.
    pub fn held(&self, pods: &[Typed<PodState>]) -> BTreeMap<Key, Key> {
        let held = pods.iter().rev().flat_map(|pod| self.holders(pod).iter().map(move |budget| (budget, pod.key())));
        held.map(|(budget, pod)| (budget.clone(), pod.clone())).collect()
    }

    pub fn count(&mut self, evicted: &Typed<PodState>, has_ready_successor: bool) {
        for budget in self.covering.get(evicted.key()).into_iter().flatten() {
            if let Some(account) = self.accounts.get_mut(budget) {
                account.healthy += i64::from(has_ready_successor) - i64::from(evicted.ready);
            }
        }
    }
}
