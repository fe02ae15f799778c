//! Tries proposals on a copy, and keeps those that achieve what they are for.

mod pace;
mod rollout;
mod seating;

use std::collections::BTreeMap;

use coracle_api::Patch;
use coracle_model::json::Json;
use coracle_model::{Key, Resource, Text, schema};
pub use pace::Pace;
pub use seating::{respawn, seat};
use serde_json::{Value, json};

use super::action::{Edit, shell};
use super::scheduling::Remedies;
use super::stage::Stage;
use super::trouble::{Cause, Lead, Outlook, Proposal, UNEXPLAINED};
use super::{Fix, autoscaler, examine, nodes, prose, scheduling};

const MOST_CHECKED_FIXES: usize = 5;
/// How many changes are combined at most, where none works alone.
const MOST_COMBINED: usize = 3;

#[derive(Clone)]
pub enum Goal {
    /// These pods and all their siblings, or the pods of these workloads, have nodes, and their rollouts end.
    Runs(Vec<Key>),
    /// No pod under the budget holds up a drain of the node.
    Drains { node: Text, budget: Key },
    /// The autoscaler finds the node unneeded once the pods of other families no longer keep it.
    Frees { node: Text, family: Key },
    /// Nothing more is amiss with this object.
    Mends(Key),
    /// This object has no more cause of this reason, not even one that may be meant.
    Clears(Key, &'static str),
}

/// What the edits so far ask of each family's controller.
#[derive(Clone, Default)]
struct Orders(BTreeMap<Key, Order>);

#[derive(Clone, Default)]
struct Order {
    patches: Vec<Value>,
    replicas: Option<i64>,
}

/// `unplaced` has a pod for each family that the cause leaves without a node.
pub fn fixes(stage: &mut Stage, cause: &Cause, unplaced: &[Key]) -> Vec<Fix> {
    let can_try = stage.effort_left > 0;
    let Remedies { corrections, others } =
        if can_try { scheduling::remedies(stage, unplaced) } else { Remedies::default() };
    let first_that_works = |stage: &mut Stage, proposals: &[Proposal], least| {
        (least..=MOST_COMBINED)
            .find_map(|depth| combination(stage, unplaced.first()?, proposals, &Orders::default(), depth))
    };
    let mut checked = Vec::from_iter(corrections.chunks(1).filter_map(|it| first_that_works(stage, it, 1)));
    let mut advice = Vec::new();
    for proposal in cause.proposals.iter().chain(&others) {
        match &proposal.goal {
            _ if proposal.is_last_resort && !(checked.is_empty() && advice.is_empty()) => {}
            Some(_) if checked.len() >= MOST_CHECKED_FIXES => {}
            Some(goal) if stage.effort_left > 0 && (!unplaced.is_empty() || can_tell(stage, goal)) => {
                checked.extend(works(stage, proposal, goal).then(|| proposal.clone()))
            }
            _ => advice.push(proposal.clone()),
        }
    }
    if checked.is_empty() && unplaced.len() == 1 {
        checked.extend(first_that_works(stage, &others, 2));
    }
    // What a claim that was not seen asks of a node has been left out of the trials.
    let is_sure = unplaced.iter().filter_map(|pod| stage.snapshot.object(pod)).all(|pod| stage.sees_claims_of(pod));
    let fix = |checked| move |it: Proposal| Fix { summary: it.summary, checked, commands: it.action.commands };
    let mut fixes = Vec::from_iter(checked.into_iter().map(fix(is_sure)).chain(advice.into_iter().map(fix(false))));
    if !can_try && let Some(pod) = unplaced.first() {
        let command = shell(["coracle", "why", &format!("pod/{}", pod.name), "-n", &pod.namespace]);
        let summary = "There were too many causes to try fixes for all. Ask about this one alone".to_owned();
        fixes.push(Fix { summary, checked: false, commands: vec![command] });
    }
    fixes
}

/// Where pods go cannot be told without the nodes, or without what their claims ask of a node.
fn can_tell(stage: &Stage, goal: &Goal) -> bool {
    let is_seen = |pod: &Key| {
        stage.snapshot.object(pod).is_none_or(|it| it.key.resource != Resource::PODS || stage.sees_claims_of(it))
    };
    match goal {
        Goal::Runs(pods) => stage.sees(Resource::NODES, "") && pods.iter().all(is_seen),
        _ => true,
    }
}

fn works(stage: &mut Stage, proposal: &Proposal, goal: &Goal) -> bool {
    stage.trying(|stage| {
        let mut orders = Orders::default();
        orders.carry_out(stage, &proposal.action.edits).is_some() && is_met(stage, goal, &orders)
    })
}

/// `depth` changes, the first of `proposals` and each later one thought of once those before it are made.
fn combination(stage: &mut Stage, pod: &Key, proposals: &[Proposal], made: &Orders, depth: usize) -> Option<Proposal> {
    proposals.iter().find_map(|first| {
        let goal = first.goal.as_ref().filter(|_| stage.effort_left > 0)?;
        stage.trying(|stage| {
            let mut orders = made.clone();
            orders.carry_out(stage, &first.action.edits)?;
            if depth == 1 {
                return is_met(stage, goal, &orders).then(|| first.clone());
            }
            let Remedies { corrections, others } = scheduling::remedies(stage, std::slice::from_ref(pod));
            let next = Vec::from_iter(corrections.into_iter().chain(others).filter(|it| it.summary != first.summary));
            let rest = combination(stage, pod, &next, &orders, depth - 1)?;
            let summary = format!("{}, and {}", first.summary, prose::uncapitalized(&rest.summary));
            Some(Proposal { summary, action: first.action.clone().and(rest.action), ..rest })
        })
    })
}

fn is_met(stage: &mut Stage, goal: &Goal, orders: &Orders) -> bool {
    let converge = |stage: &mut Stage, families: Vec<Key>| {
        families.iter().all(|it| rollout::converges(stage, it, &orders.0.get(it).cloned().unwrap_or_default()))
    };
    let ordered = Vec::from_iter(orders.0.keys().cloned());
    match goal {
        Goal::Runs(pods) => {
            let families = pods.iter().map(|pod| stage.family_of(pod)).collect();
            converge(stage, families)
        }
        Goal::Drains { node, budget } => {
            nodes::drain::cordon(stage, node);
            converge(stage, ordered) && !nodes::drain::is_held_by(stage, node, budget)
        }
        Goal::Frees { node, family } => converge(stage, ordered) && nodes::is_freed(stage, node, family),
        Goal::Clears(key, reason) => examine::object(stage, key).is_none_or(|trouble| {
            !trouble.leads.iter().any(|lead| matches!(lead, Lead::Cause(cause) if cause.reason == *reason))
        }),
        Goal::Mends(key) => examine::object(stage, key).is_none_or(|trouble| {
            let is_mild = |cause: &Cause| cause.outlook != Outlook::Stuck || cause.reason == UNEXPLAINED;
            trouble.leads.iter().all(|lead| matches!(lead, Lead::Cause(cause) if is_mild(cause)))
        }),
    }
}

impl Orders {
    /// Nothing if an edit cannot be made.
    fn carry_out(&mut self, stage: &mut Stage, edits: &[Edit]) -> Option<()> {
        for edit in edits {
            match edit {
                Edit::Patch(key, patch) => patch_object(stage, key, patch)?,
                Edit::Delete(key) => stage.delete(key),
                Edit::Create(resource, manifest) => drop(stage.admit(*resource, manifest)?),
                Edit::Group(group) => autoscaler::reshape(stage, group),
                Edit::Scale(family, replicas) => {
                    // The snapshot may know the family by its pods alone.
                    _ = patch_object(stage, family, &json!({"spec": {"replicas": replicas}}));
                    self.0.entry(family.clone()).or_default().replicas = Some(*replicas);
                }
                Edit::Template(pod, patch) => {
                    // Both are changed at once, so that the next change of a combination builds on this one.
                    let family = stage.family_of(pod);
                    if stage.manifest(&family)["spec"]["template"]["spec"].is_object() {
                        patch_object(stage, &family, &json!({"spec": {"template": patch}}))?;
                    }
                    patch_object(stage, pod, patch)?;
                    self.0.entry(family).or_default().patches.push(patch.clone());
                }
            }
        }
        Some(())
    }
}

pub fn patch_object(stage: &mut Stage, key: &Key, patch: &Value) -> Option<()> {
    let mut manifest = stage.snapshot.object(key)?.to_value();
    patch_manifest(&mut manifest, key.resource, patch)?;
    stage.put(key.resource, &manifest).map(drop)
}

fn patch_manifest(manifest: &mut Value, resource: Resource, patch: &Value) -> Option<()> {
    let message = schema::message_for(manifest["apiVersion"].text(), manifest["kind"].text());
    let is_strategic = message.is_some() && !resource.group().contains('.');
    let patch = if is_strategic { Patch::Strategic(patch.clone()) } else { Patch::Merge(patch.clone()) };
    patch.apply(message, manifest).ok()
}
