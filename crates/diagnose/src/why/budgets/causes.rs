//! What is at the root of a budget's refusal, and what would lift it.

use coracle_model::json::Json;
use coracle_model::views::{IntOrPercent, NodeState, PodState, Typed};
use coracle_model::{Key, Resource};
use serde_json::{Value, json};

use super::{Standing, UNSCALABLE, covering};
use crate::why::action::Action;
use crate::why::stage::{PATIENCE_SECONDS, Stage};
use crate::why::trial::Goal;
use crate::why::trouble::{Cause, Lead};
use crate::why::{prose, workloads};

/// The version that has `unhealthyPodEvictionPolicy` on by default.
const EVICTION_POLICY_SINCE: u32 = 27;

impl Standing {
    /// `victim` is the pod whose eviction is refused. Without one, only what refuses every eviction counts.
    pub fn leads(&self, stage: &Stage, victim: Option<&Key>) -> Vec<Lead> {
        let is_cordoned = |pod: &&Typed<PodState>| {
            stage.snapshot.get::<NodeState>("", &pod.node_name).is_some_and(|it| it.spec.unschedulable)
        };
        let placed = || self.pods.iter().filter(|pod| !pod.node_name.is_empty());
        let named = placed().find(|pod| Some(pod.key()) == victim);
        let Some(pod) = named.or_else(|| placed().find(is_cordoned)).or_else(|| placed().next()) else {
            return Vec::new();
        };
        let goal = |budget: &Key| Goal::Drains { node: pod.node_name.clone(), budget: budget.clone() };
        let (key, overlapping) = (self.budget.key(), covering(stage, &pod.object));
        let cause = if let [first, _, ..] = overlapping.as_slice() {
            let message = format!(
                "pod {} is under the budgets {}, and the API refuses to evict a pod that has more than one",
                pod.name(),
                prose::some_of(overlapping.iter().map(|it| &it.name))
            );
            let removal = |cause: Cause, budget: &Key| {
                let kept = overlapping.iter().find(|it| *it != budget).unwrap_or(budget);
                cause.try_fix(format!("Delete budget {}", budget.name), stage.remove(budget), goal(kept))
            };
            overlapping.iter().fold(Cause::new(first, "BudgetsOverlap", message).at("spec.selector"), removal)
        } else if let Some(family) = &self.uncountable {
            self.cannot_count(stage, family, goal(key))
        } else if self.desired >= self.expected && self.expected > 0 {
            self.leaves_no_room(stage, pod, goal(key))
        } else if self.is_stale(stage) && self.allowed > 0 {
            let message = format!(
                "the disruption controller is yet to count {}, which until then allows nothing",
                stage.name(key)
            );
            Cause::waiting(key, message, stage.has_lasted(self.budget.meta().creation_timestamp, PATIENCE_SECONDS))
        } else if self.allowed == 0 {
            let unready = self.pods.iter().filter(|it| !it.ready || !it.is_active()).map(|it| it.key());
            let lacking = self.families.iter().filter(|it| !UNSCALABLE.contains(&it.resource));
            let own = victim.map(|_| self.spent(stage, pod, goal(key)).into());
            return own.into_iter().chain(unready.chain(lacking).cloned().map(Lead::from)).collect();
        } else {
            return Vec::new();
        };
        vec![cause.into()]
    }

    fn field(&self) -> &'static str {
        if self.budget.spec.max_unavailable.is_some() { "maxUnavailable" } else { "minAvailable" }
    }

    /// Such as `minAvailable: 50%`.
    fn rule(&self) -> String {
        let spec = &self.budget.spec;
        match spec.max_unavailable.as_ref().or(spec.min_available.as_ref()) {
            Some(IntOrPercent::Int(count)) => format!("{}: {count}", self.field()),
            Some(IntOrPercent::Percent(share)) => format!("{}: {share}", self.field()),
            None => "neither minAvailable nor maxUnavailable".to_owned(),
        }
    }

    fn cause(&self, reason: &'static str, message: String) -> Cause {
        let is_sweeping = self.budget.spec.selector.as_ref().is_some_and(|it| it.is_empty());
        let sweeping = is_sweeping.then(|| "Its selector is empty, so it covers every pod of its namespace".to_owned());
        Cause::new(self.budget.key(), reason, message).at(format!("spec.{}", self.field())).detail(sweeping)
    }

    fn restated(&self, stage: &Stage, field: &str, count: i64) -> Action {
        let mut spec = Value::Null;
        if field != self.field() {
            spec.at(self.field());
        }
        spec.set(field, count);
        stage.patch(self.budget.key(), json!({"spec": spec}))
    }

    /// As a count of pods that may go where that can be counted, as it then holds at any size.
    fn loosened(&self, stage: &Stage, cause: Cause, disruptions: i64, goal: Goal) -> Cause {
        let pods = prose::count(disruptions, "pod");
        match self.families.iter().any(|it| UNSCALABLE.contains(&it.resource)) {
            true => cause.try_fix(
                format!("Let {pods} go"),
                self.restated(stage, "minAvailable", (self.pods.len() as i64 - disruptions).max(0)),
                goal,
            ),
            false => cause.try_fix(
                format!("Let {pods} be unavailable"),
                self.restated(stage, "maxUnavailable", disruptions),
                goal,
            ),
        }
    }

    fn cannot_count(&self, stage: &Stage, family: &Key, goal: Goal) -> Cause {
        let message = format!(
            "{} has {}, which needs a number of replicas, and {} has none, so it allows no eviction",
            stage.name(self.budget.key()),
            self.rule(),
            stage.name(family)
        );
        self.loosened(stage, self.cause("BudgetCannotCount", message), 1, goal)
    }

    fn leaves_no_room(&self, stage: &Stage, pod: &Typed<PodState>, goal: Goal) -> Cause {
        let spec = &self.budget.spec;
        let rounding = matches!(&spec.min_available, Some(IntOrPercent::Percent(share)) if share != "100%")
            .then_some(", which rounds up to all");
        let owners = prose::some_of(self.families.iter().map(|it| stage.name(it)));
        let (name, pods) = (stage.name(self.budget.key()), prose::count(self.expected, "replica"));
        let message = format!(
            "{name} has {} and covers the {pods} of {owners}{}, so it never allows an eviction",
            self.rule(),
            rounding.unwrap_or_default()
        );
        let mut cause = self.cause("BudgetAllowsNoDisruption", message);
        cause.details.push(format!(
            "No drain of node {} can evict pod {}, and no autoscaler or upgrade can remove that node",
            pod.node_name,
            pod.name()
        ));
        let family = stage.family_of(pod.key());
        let needs = |total: i64| spec.min_available.as_ref().map_or(total, |least| least.of_rounded_up(total));
        let enough = (self.expected..self.expected.saturating_add(20)).find(|total| needs(*total) < *total);
        if let Some(total) = enough
            .filter(|_| family.resource != Resource::DAEMON_SETS && workloads::REPLICATED.contains(&family.resource))
        {
            let replicas = workloads::replicas_of(stage, &family) + total - self.expected;
            cause = cause.try_fix(
                format!("Run {replicas} replicas, so that one can go"),
                stage.scale(&family, replicas),
                goal.clone(),
            );
        }
        self.loosened(stage, cause, 1, goal)
    }

    fn spent(&self, stage: &Stage, victim: &Typed<PodState>, goal: Goal) -> Cause {
        let key = self.budget.key();
        let message = format!(
            "{} needs {} and has {}, so it refuses to evict pod {}",
            stage.name(key),
            prose::count(self.desired, "ready pod"),
            self.healthy,
            victim.name()
        );
        let mut cause = self.cause("BudgetSpent", message);
        if !victim.ready {
            cause.details.push(
                "That pod is not ready itself, but by default such a pod is kept too while the budget is short"
                    .to_owned(),
            );
            if stage.has_version(EVICTION_POLICY_SINCE) {
                let patch = json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}});
                cause = cause.try_fix("Let pods that are not ready be evicted", stage.patch(key, patch), goal);
            }
            return cause.advise("Delete the pod, which no budget prevents", stage.remove(victim.key()));
        }
        self.loosened(stage, cause, self.expected - self.healthy + 1, goal)
    }

    /// The budget would allow the first eviction, but never recovers from it.
    pub fn no_room(&self, stage: &Stage, node: &str, evicted: &Key, refusals: &[String]) -> Cause {
        let key = self.budget.key();
        let message = format!(
            "a drain of node {node} would stall: the successor of pod {} fits on no other node, so {} allows no further eviction",
            evicted.name,
            stage.name(key)
        );
        let goal = Goal::Drains { node: node.into(), budget: key.clone() };
        let mut cause = self.cause("NoRoomForSuccessor", message).detail(refusals.iter().cloned());
        for group in stage.groups.iter().filter(|group| group.nodes.iter().any(|it| it == node)) {
            if let Some((summary, action)) = crate::why::scheduling::enlarged(stage, group.clone(), 1, None) {
                cause = cause.try_fix(summary, action, goal.clone());
            }
        }
        let here = self.pods.iter().filter(|pod| pod.node_name == node).count() as i64;
        self.loosened(stage, cause, self.expected - self.healthy + here, goal)
    }
}
