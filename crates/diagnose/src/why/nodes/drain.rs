//! Rehearses a drain: evicts what budgets allow, and gives the pods that come back other nodes.

use std::collections::BTreeMap;

use coracle_fleet::PodDetails;
use coracle_model::json::Json;
use coracle_model::views::{NodeState, PodState, Typed};
use coracle_model::{Key, Resource};
use serde_json::json;

use crate::why::budgets::{self, Gate, Standing};
use crate::why::stage::Stage;
use crate::why::trouble::Lead;
use crate::why::{prose, scheduling, trial};

/// For so many evicted pods it is worked out why their successors have no node.
const MOST_EXPLAINED: usize = 20;

#[derive(Default)]
struct Outcome {
    evicted: usize,
    /// Each budget that holds a pod back, with the first such pod.
    held: BTreeMap<Key, Key>,
    /// Each evicted pod whose successor has no node, with each node's reason.
    homeless: BTreeMap<Key, Vec<String>>,
}

/// In a trial.
pub fn cordon(stage: &mut Stage, node: &str) {
    trial::patch_object(stage, &Resource::NODES.key("", node), &json!({"spec": {"unschedulable": true}}));
}

fn workloads_on(stage: &Stage, node: &str) -> Vec<Typed<PodState>> {
    let mut pods = stage.pods_on(node);
    pods.retain(|pod| !pod.meta().is_terminating() && !pod.object.view::<PodDetails>().belongs_to_node());
    pods
}

fn rehearse(stage: &mut Stage, node: &str, mut left: Vec<Typed<PodState>>, mut gate: Gate) -> Outcome {
    let is_down = stage.snapshot.get::<NodeState>("", node).is_some_and(|it| !it.is_ready());
    let mut outcome = Outcome::default();
    stage.trying(|stage| {
        cordon(stage, node);
        while let Some(next) = left.iter().position(|pod| gate.holders(pod).is_empty()) {
            let pod = left.remove(next);
            let is_replaced = outcome.evict(stage, &pod);
            // What ails a pod on a sound node is taken to ail its successor.
            gate.count(&pod, is_replaced && (pod.ready || is_down));
        }
    });
    Outcome { held: gate.held(&left), ..outcome }
}

impl Outcome {
    /// Returns whether a successor has found a node.
    fn evict(&mut self, stage: &mut Stage, pod: &Typed<PodState>) -> bool {
        stage.delete(pod.key());
        self.evicted += 1;
        let respawn = |kind: &str| trial::respawn(stage, pod.object.to_value(), kind == "StatefulSet");
        let Some(successor) = pod.meta().controller().map(|it| it.kind.as_str()).and_then(respawn) else {
            return false;
        };
        let Some(homeless) = trial::seat(stage, vec![successor]).pop() else { return true };
        let refusals = (self.homeless.len() < MOST_EXPLAINED).then(|| scheduling::refusals_of(stage, &homeless));
        self.homeless.insert(pod.key().clone(), refusals.unwrap_or_default());
        false
    }
}

/// Whether `budget` would keep a drain of the node from ending.
pub fn is_held_by(stage: &mut Stage, node: &str, budget: &Key) -> bool {
    let pods = workloads_on(stage, node);
    let gate = Gate::of(stage, &pods);
    rehearse(stage, node, pods, gate).held.contains_key(budget)
}

/// What keeps a drain of the node from ending.
pub fn blockers(stage: &mut Stage, node: &str) -> Vec<Lead> {
    let pods = workloads_on(stage, node);
    let gate = Gate::of(stage, &pods);
    let outcome = match gate.may_run_out() {
        true => rehearse(stage, node, pods, gate),
        false => Outcome { held: gate.held(&pods), ..Outcome::default() },
    };
    let lingering = stage.pods_on(node).into_iter().filter(|pod| pod.meta().is_terminating());
    let mut leads = Vec::from_iter(lingering.map(|pod| Lead::from(pod.key().clone())));
    for (budget, pod) in &outcome.held {
        let Some(standing) = Standing::of(stage, budget) else { continue };
        let stranded = outcome.homeless.iter().find(|(evicted, _)| standing.covers(evicted));
        leads.extend(match stranded.filter(|_| standing.allowed() > 0) {
            Some((evicted, refusals)) => vec![standing.no_room(stage, node, evicted, refusals).into()],
            None => budgets::refusal(stage, budget, pod),
        });
    }
    leads
}

/// What else is to be known before a drain of the node.
pub fn notes(stage: &mut Stage, node: &str) -> Vec<String> {
    let pods = workloads_on(stage, node);
    let sees_budgets = pods.iter().all(|pod| stage.sees(Resource::DISRUPTION_BUDGETS, &pod.key().namespace));
    let is_seen = stage.sees(Resource::PODS, "") && sees_budgets;
    let gate = Gate::of(stage, &pods);
    let outcome = rehearse(stage, node, pods.clone(), gate);
    let verdict = if is_seen { "A drain would finish" } else { "Nothing that was seen would hold up a drain" };
    let ending =
        outcome.held.is_empty().then(|| format!("{verdict}: it would evict {}.", prose::count(outcome.evicted, "pod")));
    let those =
        |is_it: fn(&Typed<PodState>) -> bool| prose::some_of(pods.iter().filter(|it| is_it(it)).map(Typed::key));
    let lists = [
        ("No other node has a place for", prose::some_of(outcome.homeless.keys())),
        ("`kubectl drain` needs --force for pods that nothing would bring back", those(is_bare)),
        ("`kubectl drain` needs --delete-emptydir-data for", those(has_empty_dir)),
    ];
    let lists = lists.into_iter().filter(|(_, pods)| !pods.is_empty());
    ending.into_iter().chain(lists.map(|(opening, pods)| format!("{opening}: {pods}."))).collect()
}

fn is_bare(pod: &Typed<PodState>) -> bool {
    pod.meta().controller().is_none()
}

fn has_empty_dir(pod: &Typed<PodState>) -> bool {
    pod.object.to_value()["spec"]["volumes"].items().iter().any(|volume| volume["emptyDir"].is_object())
}
