//! What is at the root of a budget's refusal, and what would lift it.

use coracle_model::Key;
use coracle_model::json::Json;
use coracle_model::views::{IntOrPercent, NodeState, PodState, Typed};
use serde_json::{Value, json};

use super::{Standing, UNSCALABLE, covering};
use crate::why::action::Action;
use crate::why::stage::{PATIENCE_SECONDS, Stage};
use crate::why::trial::Goal;
use crate::why::trouble::Cause;
use crate::why::{prose, scheduling, workloads};

/// The version that has `unhealthyPodEvictionPolicy` on by default.
const EVICTION_POLICY_SINCE: u32 = 27;
const MOST_ADDED_REPLICAS: i64 = 20;
const SPENT: &str = "BudgetSpent";

fn is_daemon(pod: &Typed<PodState>) -> bool {
    pod.meta().controller().is_some_and(|it| it.kind == "DaemonSet")
}

fn overlap(stage: &Stage, pod: &Typed<PodState>, first: &Key, budgets: &[Key]) -> Cause {
    let (name, all) = (pod.name(), prose::some_of(budgets.iter().map(|it| &it.name)));
    let message =
        format!("pod {name} is under the budgets {all}, and the API refuses to evict a pod that has more than one");
    let keep_only = |cause: Cause, kept: &Key| {
        let others = || budgets.iter().filter(|it| *it != kept);
        let summary = format!("Delete budget {}, and keep {}", prose::some_of(others().map(|it| &it.name)), kept.name);
        let goal = Goal::Drains { node: pod.node_name.clone(), budget: kept.clone() };
        cause.try_fix(summary, others().map(|it| stage.remove(it)).collect(), goal)
    };
    budgets.iter().fold(Cause::new(first, "BudgetsOverlap", message).at("spec.selector"), keep_only)
}

impl Standing {
    /// The pod whose eviction would tell most: one that another budget covers too, or that a drain would want gone.
    pub(super) fn sample(&self, stage: &Stage) -> Option<&Typed<PodState>> {
        let is_cordoned = |pod: &&Typed<PodState>| {
            stage.snapshot.get::<NodeState>("", &pod.node_name).is_some_and(|it| it.spec.unschedulable)
        };
        let candidates = self.families.values().chain(self.pods.iter().filter(is_cordoned).take(1));
        let weight = |pod: &&Typed<PodState>| (!is_daemon(pod), covering(stage, &pod.object).len(), is_cordoned(pod));
        candidates.filter(|pod| !pod.node_name.is_empty()).max_by_key(weight)
    }

    /// What in the budget itself refuses to evict `pod`, however many pods are ready.
    pub(super) fn flaw(&self, stage: &Stage, pod: &Typed<PodState>) -> Option<Cause> {
        let (key, budgets) = (self.budget.key(), covering(stage, &pod.object));
        let cause = if let [first, _, ..] = budgets.as_slice() {
            overlap(stage, pod, first, &budgets)
        } else if let Some(family) = &self.uncountable {
            self.cannot_count(stage, family, pod)
        } else if self.desired >= self.expected && self.expected > 0 {
            self.leaves_no_room(stage, pod)
        } else if self.is_stale && self.allowed() > 0 {
            let name = stage.name(key);
            let message = format!("the disruption controller is yet to count {name}, which until then allows nothing");
            Cause::waiting(key, message, stage.has_lasted(self.budget.meta().creation_timestamp, PATIENCE_SECONDS))
        } else {
            return None;
        };
        let harmless = "It holds up no drain, as drains leave the pods of DaemonSets alone".to_owned();
        Some(if is_daemon(pod) { cause.detail([harmless]).deliberate() } else { cause })
    }

    fn goal(&self, reason: &'static str, victim: &Typed<PodState>) -> Goal {
        let budget = self.budget.key().clone();
        if is_daemon(victim) {
            Goal::Clears(budget, reason)
        } else {
            Goal::Drains { node: victim.node_name.clone(), budget }
        }
    }

    fn field(&self) -> &'static str {
        if self.budget.spec.max_unavailable.is_some() { "maxUnavailable" } else { "minAvailable" }
    }

    /// Such as `minAvailable: 50%`.
    pub(super) fn rule(&self) -> String {
        let spec = &self.budget.spec;
        match spec.max_unavailable.as_ref().or(spec.min_available.as_ref()) {
            Some(IntOrPercent::Int(count)) => format!("{}: {count}", self.field()),
            Some(IntOrPercent::Percent(share)) => format!("{}: {share}", self.field()),
            None => "neither minAvailable nor maxUnavailable".to_owned(),
        }
    }

    pub(super) fn cause(&self, reason: &'static str, message: String) -> Cause {
        let is_sweeping = self.budget.spec.selector.as_ref().is_some_and(|it| it.is_empty());
        let sweeping = is_sweeping.then(|| "Its selector is empty, so it covers every pod of its namespace".to_owned());
        Cause::new(self.budget.key(), reason, message).at(format!("spec.{}", self.field())).detail(sweeping)
    }

    pub(super) fn restated(&self, stage: &Stage, field: &str, count: i64) -> Action {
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
        match self.families.keys().any(|it| UNSCALABLE.contains(&it.resource)) {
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

    /// Lets one pod go or else, for want of room for their successors, all that are on the victim's node.
    fn loosened_for(&self, stage: &Stage, mut cause: Cause, victim: &Typed<PodState>) -> Cause {
        let (goal, missing) = (self.goal(cause.reason, victim), (self.expected - self.healthy).max(0));
        if !victim.ready && stage.has_version(EVICTION_POLICY_SINCE) {
            let patch = stage.patch(self.budget.key(), json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}));
            cause = cause.try_fix("Let pods that are not ready be evicted", patch, goal.clone());
        }
        let first = if cause.reason == SPENT { missing + 1 } else { 1 };
        let all = missing + self.pods_on(stage, &victim.node_name);
        let cause = self.loosened(stage, cause, first, goal.clone());
        if all > first { self.loosened(stage, cause, all, goal).last_resort() } else { cause }
    }

    fn pods_on(&self, stage: &Stage, node: &str) -> i64 {
        let selector = self.budget.spec.selector.as_ref();
        let is_covered = |pod: &&Typed<PodState>| {
            pod.key().namespace == self.budget.key().namespace
                && selector.is_some_and(|it| it.matches(&pod.meta().labels))
        };
        stage.pods_on(node).iter().filter(is_covered).count() as i64
    }

    fn cannot_count(&self, stage: &Stage, family: &Key, victim: &Typed<PodState>) -> Cause {
        let message = format!(
            "{} has {}, which needs a number of replicas, and {} has none, so it allows no eviction",
            stage.name(self.budget.key()),
            self.rule(),
            stage.name(family)
        );
        self.loosened_for(stage, self.cause("BudgetCannotCount", message), victim)
    }

    fn leaves_no_room(&self, stage: &Stage, victim: &Typed<PodState>) -> Cause {
        let is_rounded =
            matches!(&self.budget.spec.min_available, Some(IntOrPercent::Percent(share)) if share != "100%");
        let rounding = if is_rounded { ", which rounds up to all," } else { "" };
        let owners = prose::some_of(self.families.keys().map(|it| stage.name(it)));
        let (name, rule, pods) = (stage.name(self.budget.key()), self.rule(), prose::count(self.expected, "replica"));
        let message =
            format!("{name} has {rule}{rounding} and covers the {pods} of {owners}, so it never allows an eviction");
        let (node, pod) = (&victim.node_name, victim.name());
        let effect =
            format!("No drain of node {node} can evict pod {pod}, and no autoscaler or upgrade can remove that node");
        let mut cause = self.cause("BudgetAllowsNoDisruption", message).detail((!is_daemon(victim)).then_some(effect));
        let family = stage.family_of(victim.key());
        // More pods of a kind that is never ready are no help.
        if victim.ready
            && workloads::is_scalable(&family)
            && let Some(more) = self.replicas_lacking()
        {
            let (replicas, goal) = (workloads::replicas_of(stage, &family) + more, self.goal(cause.reason, victim));
            cause = cause.try_fix(
                format!("Run {replicas} replicas, so that one can go"),
                stage.scale(&family, replicas),
                goal,
            );
        }
        self.loosened_for(stage, cause, victim)
    }

    /// How many more replicas would leave one over, if a few would.
    fn replicas_lacking(&self) -> Option<i64> {
        let least = self.budget.spec.min_available.as_ref()?;
        (1..=MOST_ADDED_REPLICAS).find(|more| least.of_rounded_up(self.expected + more) < self.expected + more)
    }

    /// It would allow the eviction if all its pods were ready.
    pub(super) fn spent(&self, stage: &Stage, victim: &Typed<PodState>) -> Cause {
        let (name, needed) = (stage.name(self.budget.key()), prose::count(self.desired, "ready pod"));
        let message =
            format!("{name} needs {needed} and has {}, so it refuses to evict pod {}", self.healthy, victim.name());
        let cause = self.loosened_for(stage, self.cause(SPENT, message), victim);
        if victim.ready {
            return cause;
        }
        let rule = "That pod is not ready itself, but by default such a pod is kept too while the budget is short";
        cause.detail([rule.to_owned()]).advise("Delete the pod, which no budget prevents", stage.remove(victim.key()))
    }

    /// The budget would allow the first eviction, but never recovers from it.
    pub fn no_room(&self, stage: &Stage, node: &str, evicted: &Key, refusals: &[String]) -> Cause {
        let key = self.budget.key();
        let message = format!(
            "a drain of node {node} would stall: the successor of pod {} fits on no other node, \
             so {} allows no further eviction",
            evicted.name,
            stage.name(key)
        );
        let goal = Goal::Drains { node: node.into(), budget: key.clone() };
        let mut cause = self.cause("NoRoomForSuccessor", message).detail(refusals.iter().cloned());
        for group in stage.groups.iter().filter(|group| group.nodes.iter().any(|it| it == node)) {
            if let Some((summary, action)) = scheduling::enlarged(stage, group.clone(), 1, None) {
                cause = cause.try_fix(summary, action, goal.clone());
            }
        }

        self.loosened(stage, cause, self.expected - self.healthy + self.pods_on(stage, node), goal)
    }
}
