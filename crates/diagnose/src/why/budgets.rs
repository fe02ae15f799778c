//! Every way in which a disruption budget refuses an eviction.

mod causes;

use std::collections::BTreeSet;

use coracle_model::views::{DisruptionBudget, IntOrPercent, Phase, PodState, Typed};
use coracle_model::{Key, Object, Resource};

use super::stage::Stage;
use super::trouble::Trouble;
use super::workloads;

/// Its controller counts a budget's pods by their controllers' `scale`, which these lack.
const UNSCALABLE: [Resource; 3] = [Resource::DAEMON_SETS, Resource::JOBS, Resource::PODS];

/// A budget, with the counts that its controller would come to.
pub struct Standing {
    budget: Typed<DisruptionBudget>,
    pods: Vec<Typed<PodState>>,
    families: BTreeSet<Key>,
    expected: i64,
    healthy: i64,
    desired: i64,
    /// It is stated in terms of a number of replicas that this family does not have.
    uncountable: Option<Key>,
    pub allowed: i64,
}

impl Standing {
    pub fn of(stage: &Stage, key: &Key) -> Option<Self> {
        let budget = stage.snapshot.get::<DisruptionBudget>(&key.namespace, &key.name)?;
        let mut pods = stage.selected(&key.namespace, budget.spec.selector.as_ref()?);
        pods.retain(|pod| !pod.phase.is_finished());
        let families = BTreeSet::from_iter(pods.iter().map(|pod| stage.family_of(pod.key())));
        let healthy = pods.iter().filter(|pod| pod.ready && pod.is_active()).count() as i64;
        let is_absolute = matches!(budget.spec.min_available, Some(IntOrPercent::Int(_)));
        let scalable = || families.iter().filter(|it| !UNSCALABLE.contains(&it.resource));
        let replicas = scalable().map(|it| workloads::replicas_of(stage, it)).fold(0, i64::saturating_add);
        let others = pods.iter().filter(|pod| UNSCALABLE.contains(&stage.family_of(pod.key()).resource)).count() as i64;
        let expected = if is_absolute { replicas.saturating_add(others) } else { replicas };
        let desired = match (&budget.spec.max_unavailable, &budget.spec.min_available) {
            (Some(most), _) => expected.saturating_sub(most.of_rounded_up(expected)).max(0),
            (None, least) => least.as_ref().map_or(0, |least| least.of_rounded_up(expected)),
        };
        // Pods with no controller are merely left out of the count.
        let spoils = |it: &&Key| {
            UNSCALABLE.contains(&it.resource) && (it.resource != Resource::PODS || scalable().next().is_none())
        };
        let uncountable = families.iter().find(spoils).filter(|_| !is_absolute).cloned();
        let allowed = if uncountable.is_some() || expected <= 0 { 0 } else { healthy.saturating_sub(desired).max(0) };
        Some(Self { budget, pods, families, expected, healthy, desired, uncountable, allowed })
    }

    pub fn covers(&self, pod: &Key) -> bool {
        self.pods.iter().any(|it| it.key() == pod)
    }

    /// No controller has counted it since it was last changed. One is taken to count what a trial changes.
    fn is_stale(&self, stage: &Stage) -> bool {
        self.budget.status.observed_generation < self.budget.meta().generation && !stage.is_changed(self.budget.key())
    }

    fn lets_go(&self, pod: &Typed<PodState>) -> bool {
        let is_whole = self.healthy >= self.desired && self.desired > 0 && self.uncountable.is_none();
        self.allowed > 0 || !pod.ready && (is_whole || self.budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow")
    }
}

fn covering(stage: &Stage, pod: &Object) -> Vec<Key> {
    let budgets = stage.snapshot.list::<DisruptionBudget>(pod.namespace());
    budgets
        .filter(|it| it.spec.selector.as_ref().is_some_and(|it| it.matches(&pod.meta.labels)))
        .map(|it| it.key().clone())
        .collect()
}

/// The budgets for which the pod's eviction would be refused.
pub fn holders(stage: &Stage, pod: &Typed<PodState>) -> Vec<Key> {
    let mut budgets = if pod.phase == Phase::Pending { Vec::new() } else { covering(stage, &pod.object) };
    if let [budget] = budgets.as_slice()
        && Standing::of(stage, budget).is_none_or(|it| it.lets_go(pod) && !it.is_stale(stage))
    {
        budgets.clear();
    }
    budgets
}

pub fn examine(stage: &Stage, object: &Object) -> Option<Trouble> {
    stage.sees(Resource::PODS, object.namespace());
    let standing = Standing::of(stage, &object.key).filter(|it| !it.pods.is_empty())?;
    let leads = standing.leads(stage, None);
    (!leads.is_empty()).then(|| Trouble { symptom: "allows no eviction".to_owned(), leads })
}
