//! Why a pod has no node.

mod deadlock;
mod growth;
mod headline;
mod refusals;
mod remedies;
mod selectors;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{Discriminant, discriminant};
use std::rc::Rc;

use coracle_fleet::scale_up::Verdict;
use coracle_model::json::Json;
use coracle_model::views::{NodeState, PodState, Taint, Toleration, Typed};
use coracle_model::world::Chance;
use coracle_model::{Key, Object, Resource, Text, conditions};
use coracle_scheduler::storage::Claim;
use coracle_scheduler::{ClaimCause, ClaimProblem, Pod, Preemption, Refusal, SharedTemplate, Unschedulable};
pub use refusals::describe;
pub use remedies::{Remedies, enlarged, remedies};
pub use selectors::respellings;
use serde_json::json;

use super::stage::{PATIENCE_SECONDS, Stage};
use super::trial::Goal;
use super::trouble::{Cause, Lead, Trouble};
use super::{autoscaler, claims, nodes, owner, prose};

const DEFAULT_SCHEDULER: &str = "default-scheduler";
/// A pod is said to wait for so many broken nodes at most.
const MOST_BROKEN_NODES: usize = 3;

/// Pods that are alike in this have no node for the same cause.
pub type Likeness = (SharedTemplate, Option<Discriminant<Verdict>>);

pub fn examine(stage: &mut Stage, object: &Object) -> Option<Trouble> {
    let pod = stage.placeable(&object.key)?.clone();
    let verdicts = autoscalers_verdicts(stage);
    let verdict = verdicts.get(&pod.key);
    // A pod with no controller is its own cause.
    let likeness = pod.controller.as_ref().map(|_| (pod.template().clone(), verdict.map(discriminant)));
    let known = likeness.as_ref().and_then(|it| stage.memory.unplaced.get(it)).cloned();
    let leads = known.unwrap_or_else(|| leads_of_any_family(stage, object, &pod, verdict));
    stage.memory.unplaced.extend(likeness.map(|it| (it, leads.clone())));
    Some(Trouble { symptom: "pending, with no node".to_owned(), leads })
}

/// Thousands of Jobs that ask for the same wait for one group, which is worked out for the first of them.
fn leads_of_any_family(stage: &mut Stage, object: &Object, pod: &Pod, verdict: Option<&Verdict>) -> Vec<Lead> {
    let Some(anonymous) = refusals::anonymous(pod) else { return leads(stage, object, pod, verdict) };
    let likeness = (anonymous, verdict.map(discriminant));
    let for_this_pod = |lead: &Lead| match lead {
        Lead::Cause(cause) => Cause { unplaced: Some(pod.key.clone()), ..Cause::clone(cause) }.into(),
        Lead::See(_) => lead.clone(),
    };
    if let Some(known) = stage.memory.awaiting_groups.get(&likeness) {
        return known.iter().map(for_this_pod).collect();
    }
    let leads = leads(stage, object, pod, verdict);
    if matches!(leads.first(), Some(Lead::Cause(cause)) if cause.subject.resource == Resource::INSTANCE_GROUPS) {
        stage.memory.awaiting_groups.insert(likeness, leads.clone());
    }
    leads
}

fn autoscalers_verdicts(stage: &mut Stage) -> Rc<BTreeMap<Key, Verdict>> {
    if stage.memory.verdicts.is_none() {
        let waiting = stage.snapshot.list::<PodState>("").filter(|pod| pod.node_name.is_empty() && pod.is_active());
        let waiting =
            waiting.map(|pod| pod.key().clone()).filter(|key| stage.placeable(key).is_some_and(|it| !it.gated));
        let waiting = Vec::from_iter(waiting);
        stage.memory.verdicts = Some(Rc::new(autoscaler::plan(stage, &waiting).unwrap_or_default().verdicts));
    }
    stage.memory.verdicts.clone().unwrap_or_default()
}

fn leads(stage: &mut Stage, object: &Object, pod: &Pod, verdict: Option<&Verdict>) -> Vec<Lead> {
    if pod.gated {
        return vec![gated(stage, object).into()];
    }
    let unexamined = unexamined_claims(stage, object);
    if !unexamined.is_empty() {
        return unexamined;
    }
    stage.sees(Resource::PODS, "");
    let has_nodes = stage.sees(Resource::NODES, "");
    let refusal = match stage.placement.place(pod, &mut Chance::seeded(0)) {
        Err(refusal) if has_nodes => refusal,
        _ if awaited_claims(stage, pod).next().is_some() => return awaited_claims(stage, pod).map(Lead::See).collect(),
        outcome => return vec![not_refused(stage, object, pod, outcome.ok().as_deref()).into()],
    };
    if let Some(problem) = refusal.claim_problem() {
        return vec![claim_lead(stage, pod, problem)];
    }
    if matches!(refusal.preemption, Preemption::Possible | Preemption::UnderWay) {
        let victims = stage.pods_on(&pod.nominated_node).into_iter().filter(|it| it.meta().is_terminating());
        let message = format!("{} is to take the place of pods of lower priority", stage.name(&pod.key));
        let own = Cause::passing(&stage.family_of(&pod.key), message).into();
        return victims.map(|it| it.key().clone().into()).chain([own]).collect();
    }
    let mut leads = growth::awaited_groups(stage, pod);
    let broken = broken_nodes(stage, pod, &refusal);
    if leads.is_empty() || !broken.is_empty() {
        let mut cause = headline::of(stage, pod, &refusal, verdict);
        cause.details.splice(0..0, refusals::grouped(stage, pod, &refusal));
        leads.push(growth::add_prospects(stage, object, cause, verdict).into());
    }
    leads.extend(broken.into_iter().map(Lead::See));
    leads
}

/// Each node's reason, in words. There are none if the pod fits.
pub fn refusals_of(stage: &Stage, pod: &Key) -> Vec<String> {
    let refused =
        stage.placeable(pod).and_then(|pod| Some((pod, stage.placement.place(pod, &mut Chance::seeded(0)).err()?)));
    refused.map(|(pod, refusal)| refusals::grouped(stage, pod, &refusal)).unwrap_or_default()
}

/// The nodes that would take the pod if they were well.
fn broken_nodes(stage: &Stage, pod: &Pod, refusal: &Unschedulable) -> Vec<Key> {
    let is_symptom = |key: &str| key.starts_with("node.kubernetes.io/") && key != Taint::UNSCHEDULABLE;
    let tainted =
        refusal.refusals.iter().filter(|(_, it)| matches!(it, Refusal::Taint(taint) if is_symptom(&taint.key)));
    let tainted = Vec::from_iter(tainted.filter_map(|(name, _)| stage.placement.host(name)).map(|host| &host.node));
    let symptoms = tainted.iter().flat_map(|node| &node.taints).map(|taint| &taint.key).filter(|key| is_symptom(key));
    let tolerate = |key: &Text| Toleration { key: key.clone(), operator: "Exists".into(), ..Toleration::default() };
    let tolerant =
        pod.with_template(|it| it.tolerations.extend(BTreeSet::from_iter(symptoms).into_iter().map(tolerate)));
    let is_unwell = |name: &&Text| stage.snapshot.get::<NodeState>("", name).is_some_and(|it| nodes::is_unwell(&it));
    let mut unwell = tainted.iter().map(|node| &node.name).filter(is_unwell);
    let fitting = std::iter::from_fn(|| stage.placement.first_fit(&tolerant, &mut unwell));
    fitting.take(MOST_BROKEN_NODES).map(|name| Resource::NODES.key("", name.clone())).collect()
}

fn gated(stage: &Stage, pod: &Object) -> Cause {
    let (family, manifest) = (stage.family_of(&pod.key), pod.to_value());
    let gates = prose::some_of(manifest["spec"]["schedulingGates"].items().iter().map(|gate| gate["name"].text()));
    let message =
        format!("the scheduler leaves pod {} alone until whoever has set the gate {gates} removes it", pod.name());
    let ungate = |it: &Typed<PodState>| stage.patch(it.key(), json!({"spec": {"schedulingGates": null}}));
    let gated = stage.family(&family).into_iter().filter(|it| stage.placeable(it.key()).is_some_and(|it| it.gated));
    let action = gated.map(|it| ungate(&it)).collect();
    Cause::new(&family, "SchedulingGated", message).at(owner::field(&family, "spec.schedulingGates")).try_fix(
        "Remove the gates by hand",
        action,
        Goal::Runs(vec![pod.key.clone()]),
    )
}

/// By what the snapshot has, the pod fits on `node`. Without one, the snapshot has no nodes to say.
fn not_refused(stage: &Stage, object: &Object, pod: &Pod, node: Option<&str>) -> Cause {
    let (family, manifest, name) = (stage.family_of(&pod.key), object.to_value(), &pod.key.name);
    let refusal = conditions::find(&manifest["status"], "PodScheduled").filter(|it| it["status"] == "False");
    let is_all_seen = stage.sees_claims_of(object) && stage.sees(Resource::PODS, "");
    if let Some(refusal) = refusal {
        if node.is_none()
            && let Some(cause) = deadlock::as_reported(stage, pod, refusal["message"].text())
        {
            return cause;
        }
        let doubt = node.map(|node| match is_all_seen {
            true => {
                format!("By the default rules it fits on {node}: the cluster has just changed, or a plugin refuses")
            }
            false => format!("By what was seen it fits on {node}, so the cause lies in what could not be checked"),
        });
        let message = format!("the scheduler says of pod {name}: {}", prose::quoted(refusal["message"].text()));
        return Cause::new(&family, "Unschedulable", message).detail(doubt);
    }
    if !pod.scheduler_name.is_empty() && pod.scheduler_name != DEFAULT_SCHEDULER {
        let message = format!(
            "pod {name} asks for the scheduler {:?}, and none of that name has looked at it",
            pod.scheduler_name
        );
        let action = stage.change_template(&pod.key, json!({"spec": {"schedulerName": DEFAULT_SCHEDULER}}));
        return Cause::new(&family, "NoSuchScheduler", message)
            .at(owner::field(&family, "spec.schedulerName"))
            .try_fix("Use the default scheduler", action, Goal::Runs(vec![pod.key.clone()]));
    }
    match stage.has_lasted(object.meta.creation_timestamp, PATIENCE_SECONDS) {
        true => Cause::new(
            &Resource::PODS.key("kube-system", "kube-scheduler"),
            "SchedulerSilent",
            "no scheduler has looked at pods that have waited for minutes",
        ),
        false => Cause::passing(&family, format!("{} waits for the scheduler", stage.name(&pod.key))),
    }
}

/// The scheduler has chosen a node for these, and binds the pod only once they have their volumes.
fn awaited_claims(stage: &Stage, pod: &Pod) -> impl Iterator<Item = Key> {
    let claims = pod.mounts.iter().filter_map(|it| stage.snapshot.get::<Claim>(&it.claim.namespace, &it.claim.name));
    claims.filter(|claim| !claim.is_bound() && claim.selected_node().is_some()).map(|claim| claim.key().clone())
}

/// The scheduler waits for these, and the snapshot lacks their classes.
fn unexamined_claims(stage: &Stage, pod: &Object) -> Vec<Lead> {
    if stage.sees_claims_of(pod) {
        return Vec::new();
    }
    let manifest = pod.to_value();
    let said = conditions::find(&manifest["status"], "PodScheduled").map_or("", |it| it["message"].text());
    let is_unbound =
        |key: &Key| stage.snapshot.get::<Claim>(&key.namespace, &key.name).is_some_and(|it| !it.is_bound());
    let claims = Vec::from_iter(Pod::from_object(pod).mounts.iter().map(|mount| mount.claim.clone()));
    claims.into_iter().filter(|key| said.contains("unbound immediate") && is_unbound(key)).map(Lead::See).collect()
}

fn claim_lead(stage: &Stage, pod: &Pod, ClaimProblem { claim, cause }: &ClaimProblem) -> Lead {
    let (family, name) = (stage.family_of(&pod.key), stage.name(claim));
    match cause {
        ClaimCause::Missing => claims::missing(stage, pod, claim).into(),
        ClaimCause::NotCreatedYet => {
            let failure = stage.snapshot.object(&pod.key).and_then(|it| stage.event(it, &["FailedBinding"]));
            match failure {
                Some(event) => Cause::new(
                    &family,
                    "ClaimRefused",
                    format!("{name} cannot be made: {}", prose::quoted(&event.message)),
                )
                .into(),
                None => Cause::passing(&family, format!("{name} is yet to be made")).into(),
            }
        }
        ClaimCause::NotOwnedBy(_) => {
            let message = format!(
                "{name} has the name that an ephemeral volume of pod {} needs, but is not that pod's",
                pod.key.name
            );
            Cause::new(claim, "ClaimNameTaken", message)
                .advise("Delete the claim, if its data can go", stage.remove(claim))
                .into()
        }
        ClaimCause::Terminating | ClaimCause::Lost(_) | ClaimCause::VolumeMissing(_) | ClaimCause::Unbound => {
            claim.clone().into()
        }
    }
}
