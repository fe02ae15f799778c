//! Rehearses a drain: evicts what budgets allow, and gives the pods that come back other nodes.

use std::collections::BTreeMap;

use coracle_fleet::PodDetails;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Key, Resource};
use serde_json::json;

use crate::why::budgets::{self, Standing};
use crate::why::stage::Stage;
use crate::why::trouble::Lead;
use crate::why::{prose, trial};

#[derive(Default)]
pub struct Outcome {
    pub evicted: Vec<Key>,
    /// Each pod that stays, with each budget that covers it.
    pub held: Vec<(Key, Key)>,
    /// Each evicted pod whose successor has no node, with that successor.
    pub homeless: Vec<(Key, Key)>,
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

/// In a trial, of a node that is cordoned.
pub fn drain(stage: &mut Stage, node: &str) -> Outcome {
    let (mut outcome, mut left) = (Outcome::default(), workloads_on(stage, node));
    loop {
        let before = left.len();
        left.retain(|pod| {
            if !budgets::holders(stage, pod).is_empty() {
                return true;
            }
            stage.delete(pod.key());
            outcome.evicted.push(pod.key().clone());
            let successor = pod
                .meta()
                .controller()
                .and_then(|it| trial::respawn(stage, pod.object.to_value(), it.kind == "StatefulSet"));
            let homeless = trial::seat(stage, Vec::from_iter(successor));
            outcome.homeless.extend(homeless.into_iter().map(|successor| (pod.key().clone(), successor)));
            false
        });
        if left.len() == before {
            let held = |pod: &Typed<PodState>| {
                Vec::from_iter(budgets::holders(stage, pod).into_iter().map(|budget| (pod.key().clone(), budget)))
            };
            outcome.held = left.iter().flat_map(held).collect();
            return outcome;
        }
    }
}

/// What keeps a drain of the node from ending. What else is to be known of it is added to `notes`.
pub fn blockers(stage: &mut Stage, node: &str, notes: &mut Vec<String>) -> Vec<Lead> {
    let pods = workloads_on(stage, node);
    let sees = |resource| pods.iter().all(|pod| stage.sees(resource, &pod.key().namespace));
    let is_seen = stage.sees(Resource::PODS, "") & sees(Resource::DISRUPTION_BUDGETS);
    let (outcome, strandings) = stage.trying(|stage| {
        cordon(stage, node);
        let outcome = drain(stage, node);
        let stranding =
            |(pod, successor): &(Key, Key)| (pod.clone(), crate::why::scheduling::refusals_of(stage, successor));
        let strandings = BTreeMap::from_iter(outcome.homeless.iter().take(20).map(stranding));
        (outcome, strandings)
    });
    let mut leads = Vec::from_iter(
        stage.pods_on(node).iter().filter(|pod| pod.meta().is_terminating()).map(|pod| Lead::from(pod.key().clone())),
    );
    let held = BTreeMap::from_iter(outcome.held.iter().rev().map(|(pod, budget)| (budget, pod)));
    for (budget, pod) in held {
        let Some(standing) = Standing::of(stage, budget) else { continue };
        let stranded = strandings.iter().find(|(evicted, _)| standing.covers(evicted));
        leads.extend(match stranded.filter(|_| standing.allowed > 0) {
            Some((evicted, refusals)) => vec![standing.no_room(stage, node, evicted, refusals).into()],
            None => standing.leads(stage, Some(pod)),
        });
    }
    if outcome.held.is_empty() {
        let verdict = if is_seen { "A drain would finish" } else { "Nothing that was seen would hold up a drain" };
        notes.push(format!("{verdict}: it would evict {}.", prose::count(outcome.evicted.len(), "pod")));
    }
    let mut note = |opening: &str, pods: Vec<&Key>| {
        notes.extend((!pods.is_empty()).then(|| format!("{opening}: {}.", prose::some_of(pods))))
    };
    let those = |is_it: fn(&Typed<PodState>) -> bool| pods.iter().filter(|pod| is_it(pod)).map(Typed::key).collect();
    note("No other node has a place for", outcome.homeless.iter().map(|(pod, _)| pod).collect());
    note(
        "`kubectl drain` needs --force for pods that nothing would bring back",
        those(|pod| pod.meta().controller().is_none()),
    );
    note("`kubectl drain` needs --delete-emptydir-data for", those(|pod| has_empty_dir(pod)));
    leads
}

fn has_empty_dir(pod: &Typed<PodState>) -> bool {
    use coracle_model::json::Json;
    pod.object.to_value()["spec"]["volumes"].items().iter().any(|volume| volume["emptyDir"].is_object())
}
