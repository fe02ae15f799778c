//! Every way in which a disruption budget refuses an eviction.

mod causes;
mod gate;
mod podless;

use std::collections::BTreeMap;
use std::rc::Rc;

use coracle_model::views::{DisruptionBudget, IntOrPercent, PodState, Typed};
use coracle_model::{Key, Object, Resource};
pub use gate::Gate;

use super::stage::Stage;
use super::trouble::{Lead, Trouble};
use super::{examine, workloads};

/// Its controller counts a budget's pods by their controllers' `scale`, which these lack.
const UNSCALABLE: [Resource; 3] = [Resource::DAEMON_SETS, Resource::JOBS, Resource::PODS];
/// So many pods that are not ready are looked at, to tell whether a budget will recover by itself.
const MOST_EXAMINED: usize = 10;
const SYMPTOM: &str = "allows no eviction";

/// A budget, with the counts that its controller would come to.
pub struct Standing {
    budget: Typed<DisruptionBudget>,
    pub pods: Vec<Typed<PodState>>,
    /// Each with one of its pods, which is ready and has a node if any does.
    families: BTreeMap<Key, Typed<PodState>>,
    /// The pods that are not ready, and the families that may lack some.
    lacking: Vec<Key>,
    expected: i64,
    healthy: i64,
    desired: i64,
    /// It is stated in terms of a number of replicas that this family does not have.
    uncountable: Option<Key>,
    /// No controller has counted it since it was last changed. One is taken to count what a trial changes.
    is_stale: bool,
}

impl Standing {
    pub fn of(stage: &Stage, key: &Key) -> Option<Rc<Self>> {
        stage.recall(&stage.memory.standings, key.clone(), || Self::count(stage, key).map(Rc::new))
    }

    fn count(stage: &Stage, key: &Key) -> Option<Self> {
        let budget = stage.snapshot.get::<DisruptionBudget>(&key.namespace, &key.name)?;
        let mut pods = stage.selected(&key.namespace, budget.spec.selector.as_ref()?);
        pods.retain(|pod| !pod.phase.is_finished());
        let mut ranked = Vec::from_iter(&pods);
        ranked.sort_by_key(|pod| (pod.ready, !pod.node_name.is_empty()));
        let families = BTreeMap::from_iter(ranked.into_iter().map(|pod| (stage.family_of(pod.key()), pod.clone())));
        let is_scalable = |family: &Key| !UNSCALABLE.contains(&family.resource);
        let scalable = Vec::from_iter(families.keys().filter(|it| is_scalable(it)));
        let unready = Vec::from_iter(pods.iter().filter(|pod| !pod.ready || !pod.is_active()).map(Typed::key));
        let healthy = (pods.len() - unready.len()) as i64;
        let lacking = unready.into_iter().chain(scalable.iter().copied()).cloned().collect();

        let is_absolute = matches!(budget.spec.min_available, Some(IntOrPercent::Int(_)));
        let replicas: i64 = scalable.iter().map(|it| workloads::replicas_of(stage, it)).sum();
        let others = pods.iter().filter(|pod| !is_scalable(&stage.family_of(pod.key()))).count() as i64;
        let expected = if is_absolute { replicas + others } else { replicas };
        let desired = match (&budget.spec.max_unavailable, &budget.spec.min_available) {
            (Some(most), _) => expected.saturating_sub(most.of_rounded_up(expected)).max(0),
            (None, Some(least)) => least.of_rounded_up(expected).max(0),
            // Its controller expects no pods then, and so allows nothing.
            (None, None) => expected,
        };
        // Pods with no controller are merely left out of the count.
        let spoils = |it: &&Key| !is_scalable(it) && (it.resource != Resource::PODS || scalable.is_empty());
        let uncountable = families.keys().find(spoils).filter(|_| !is_absolute).cloned();
        let is_stale = budget.status.observed_generation < budget.meta().generation && !stage.is_changed(key);
        Some(Self { budget, pods, families, lacking, expected, healthy, desired, uncountable, is_stale })
    }

    pub fn covers(&self, pod: &Key) -> bool {
        self.pods.iter().any(|it| it.key() == pod)
    }

    /// How many evictions it allows.
    pub fn allowed(&self) -> i64 {
        self.allowed_with(self.healthy)
    }

    fn allowed_with(&self, healthy: i64) -> i64 {
        if self.uncountable.is_some() || self.expected <= 0 { 0 } else { (healthy - self.desired).max(0) }
    }

    fn lets_go(&self, pod: &Typed<PodState>, healthy: i64) -> bool {
        let is_whole = healthy >= self.desired && self.desired > 0 && self.uncountable.is_none();
        let spares_no_sick = is_whole || self.budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow";
        !pod.ready && spares_no_sick || self.allowed_with(healthy) > 0 && !self.is_stale
    }
}

pub fn covering(stage: &Stage, pod: &Object) -> Vec<Key> {
    let budgets = stage.snapshot.list::<DisruptionBudget>(pod.namespace());
    let selects =
        |it: &Typed<DisruptionBudget>| it.spec.selector.as_ref().is_some_and(|it| it.matches(&pod.meta.labels));
    budgets.filter(selects).map(|it| it.key().clone()).collect()
}

/// Why `budget` refuses to evict `victim`.
pub fn refusal(stage: &mut Stage, budget: &Key, victim: &Key) -> Vec<Lead> {
    let Some(standing) = Standing::of(stage, budget) else { return Vec::new() };
    let Some(victim) = stage.snapshot.get::<PodState>(&victim.namespace, &victim.name) else { return Vec::new() };
    if let Some(cause) = standing.flaw(stage, &victim) {
        return vec![cause.into()];
    }
    if standing.allowed() > 0 {
        return Vec::new();
    }
    let lacking = Vec::from_iter(standing.lacking.iter().take(MOST_EXAMINED).cloned());
    let is_stuck = lacking.iter().any(|key| examine::is_stuck(stage, key));
    let own = is_stuck.then(|| standing.spent(stage, &victim).into());
    own.into_iter().chain(lacking.into_iter().map(Lead::from)).collect()
}

pub fn examine(stage: &Stage, object: &Object) -> Option<Trouble> {
    let sees_pods = stage.sees(Resource::PODS, object.namespace());
    let standing = Standing::of(stage, &object.key)?;
    if standing.pods.is_empty() && !sees_pods {
        return Some(Trouble::new(SYMPTOM, podless::flaw(stage, &standing)?));
    }
    let leads = match standing.flaw(stage, standing.sample(stage)?) {
        Some(cause) => vec![cause.into()],
        None if standing.allowed() == 0 => standing.lacking.iter().cloned().map(Lead::from).collect(),
        None => return None,
    };
    Some(Trouble { symptom: SYMPTOM.to_owned(), leads })
}
