//! Why a pod is not ready.

mod containers;
mod mount_events;
mod mounts;
mod references;
mod signs;

use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::views::{NodeState, Phase, PodState, Typed};
use coracle_model::{Key, Object, Resource, conditions};
use serde_json::{Value, json};
use signs::Signs;

use super::action::Action;
use super::stage::{PATIENCE_SECONDS, Stage};
use super::trial::Goal;
use super::trouble::{Cause, Lead, Outlook, Trouble};
use super::{owner, prose, scheduling, workloads};

/// A pod that is ready between so many restarts may still be in a loop.
const SUSPICIOUS_RESTARTS: i32 = 3;

/// A pod that has a node, and something amiss.
pub struct Patient<'a> {
    stage: &'a Stage,
    object: &'a Object,
    manifest: Value,
    family: Key,
}

/// Pods of one controller whose containers are in the same states have the same causes.
pub type Likeness = (Key, Vec<Signs>);

pub fn examine(stage: &mut Stage, object: &Arc<Object>) -> Option<Trouble> {
    let pod = Typed::<PodState>::new(object.clone());
    let mut trouble = match pod.phase {
        Phase::Succeeded => return None,
        _ if pod.node_name.is_empty() && pod.phase != Phase::Failed => scheduling::examine(stage, object)?,
        _ => on_node(stage, &pod)?,
    };
    // What is wrong with a template is no cause any more once that has been changed.
    let family = stage.family_of(&object.key);
    for lead in &mut trouble.leads {
        if let Lead::Cause(cause) = lead
            && (&cause.subject, cause.outlook, pod.ready) == (&family, Outlook::Stuck, false)
            && let Some(outdated) = workloads::outdated(stage, object, &family)
        {
            *lead = outdated.detail([prose::capitalized(&cause.message)]).into();
        }
    }
    Some(trouble)
}

fn on_node(stage: &Stage, pod: &Typed<PodState>) -> Option<Trouble> {
    let object = &*pod.object;
    let node = Resource::NODES.key("", pod.node_name.clone());
    let is_node_down = stage.snapshot.get::<NodeState>("", &node.name).is_some_and(|node| !node.is_ready());
    if is_node_down
        && pod.phase != Phase::Failed
        && !(pod.ready && pod.meta().controller().is_none_or(|it| it.kind == "Node"))
    {
        return Some(Trouble::new("on a node that is not ready", node));
    }
    if pod.ready && pod.restarts < SUSPICIOUS_RESTARTS {
        return None;
    }
    let diagnose = || {
        let patient = Patient { stage, object, manifest: object.to_value(), family: stage.family_of(&object.key) };
        match pod.phase {
            Phase::Failed => Some(patient.failure()),
            _ if pod.ready => patient.containers(),
            _ if stage.lacks(&node) => Some(patient.missing_node(&node)),
            _ => patient.containers().or_else(|| patient.mounts()).or_else(|| Some(patient.waiting())),
        }
    };
    let controller =
        pod.meta().controller().filter(|_| pod.phase != Phase::Failed && stage.snapshot.object(&node).is_some());
    match controller.zip(Signs::of_failing(object)) {
        Some((controller, signs)) => {
            let controller = owner::key_of(&stage.snapshot, object.namespace(), controller);
            stage.recall(&stage.memory.ailing, (controller, signs), diagnose)
        }
        None => diagnose(),
    }
}

impl Patient<'_> {
    fn name(&self) -> &str {
        self.object.name()
    }

    /// Whether its node was a user's choice, and not the scheduler's.
    fn is_pinned(&self) -> bool {
        match self.stage.snapshot.object(&self.family).filter(|_| self.family != self.object.key) {
            Some(_) => !self.stage.template_of(&self.object.key)["spec"]["nodeName"].is_zero(),
            None => {
                conditions::find(&self.manifest["status"], "PodScheduled").is_none()
                    && self.stage.event(self.object, &["Scheduled"]).is_none()
            }
        }
    }

    fn unpinned(&self) -> Action {
        self.stage.change_template(&self.object.key, json!({"spec": {"nodeName": null}}))
    }

    fn missing_node(&self, node: &Key) -> Trouble {
        const SYMPTOM: &str = "on a node that does not exist";
        if !self.is_pinned() {
            let message = format!("node {} is gone, and its pods are yet to be collected", node.name);
            return Trouble::new(SYMPTOM, Cause::passing(node, message));
        }
        let names = self.stage.snapshot.objects(Resource::NODES, "").map(|it| it.name().as_str());
        let nearest = prose::nearest(&node.name, names).map(str::to_owned);
        let message = format!(
            "pod {} is bound to node {}, which does not exist{}",
            self.name(),
            node.name,
            prose::suggestion(&nearest)
        );

        let cause = Cause::new(&self.family, "NoSuchNode", message).at(owner::field(&self.family, "spec.nodeName"));
        let goal = Goal::Runs(vec![self.object.key.clone()]);
        Trouble::new(SYMPTOM, cause.try_fix("Let the scheduler choose a node", self.unpinned(), goal))
    }

    fn failure(&self) -> Trouble {
        let status = &self.manifest["status"];
        let (reason, said) = (status["reason"].text(), prose::quoted(status["message"].text()));
        let node = self.manifest["spec"]["nodeName"].text();
        let cause = match reason {
            "" => {
                return self.containers().unwrap_or_else(|| {
                    Trouble::new(
                        "failed",
                        Cause::waiting(&self.family, format!("pod {} has failed", self.name()), true),
                    )
                });
            }
            "Evicted" => {
                Cause::new(&self.family, "Evicted", format!("node {node} has evicted pod {}: {said}", self.name()))
            }
            "DeadlineExceeded" => {
                Cause::new(&self.family, "DeadlineExceeded", format!("pod {} ran for longer than it may", self.name()))
                    .at(owner::field(&self.family, "spec.activeDeadlineSeconds"))
            }
            _ => {
                let cause = Cause::new(
                    &self.family,
                    "RefusedByNode",
                    format!("node {node} has refused pod {} with {reason}: {said}", self.name()),
                );
                let bypass = "A pod with nodeName set passes the scheduler by, and so does not wait for room";
                match self.is_pinned() {
                    true => cause
                        .detail([bypass.to_owned()])
                        .advise("Make room on the node, or let the scheduler choose one", self.unpinned()),
                    false => cause,
                }
            }
        };
        Trouble::new(format!("failed: {reason}"), cause)
    }

    /// No container and no volume is at fault.
    fn waiting(&self) -> Trouble {
        let (stage, status, name) = (self.stage, &self.manifest["status"], self.name());
        let is_pending = status["phase"] != "Running";
        let node = self.manifest["spec"]["nodeName"].text();
        if is_pending && let Some(event) = stage.event(self.object, &["FailedCreatePodSandBox", "NetworkNotReady"]) {
            let message = format!("node {node} cannot set up pod {name}: {}", prose::quoted(&event.message));
            return Trouble::new(
                "cannot be set up",
                Cause::new(&Resource::NODES.key("", node), "SandboxFailed", message),
            );
        }
        let gates = self.manifest["spec"]["readinessGates"].items().iter().map(|gate| gate["conditionType"].text());
        let shut =
            prose::some_of(gates.filter(|gate| conditions::find(status, gate).is_none_or(|it| it["status"] != "True")));
        if !is_pending && !shut.is_empty() {
            let message =
                format!("pod {name} waits for the readiness gate {shut}, which some other controller must set to True");
            return Trouble::new(
                "not ready",
                Cause::new(&self.family, "ReadinessGate", message)
                    .at(owner::field(&self.family, "spec.readinessGates")),
            );
        }
        // A pod that has been ready before, or has waited for a node, has not been at it since its creation.
        let changed = self.object.view::<PodState>().ready_changed;
        let since = changed.max(self.object.meta.creation_timestamp);
        let is_running = |it: &&Value| !it["state"]["running"].is_null() && !it["ready"].is_true();
        let state = match status["initContainerStatuses"].items().iter().find(is_running) {
            Some(init) if is_pending => format!("has waited for its init container {} to end", init["name"].text()),
            _ if is_pending => format!("has been starting on node {node}"),
            _ => "has not been ready".to_owned(),
        };
        let message = format!("{} {state}{}", stage.name(&self.object.key), stage.for_how_long(since));
        let cause = Cause::waiting(
            &self.family,
            message,
            stage.has_lasted(since, PATIENCE_SECONDS.saturating_add(self.allowed_delay())),
        );
        let logs = Action::command(stage.kubectl_on("logs", &self.object.key, &["--all-containers"]));
        let lead: Lead = cause.advise("See what its containers say", logs).into();
        Trouble::new(if is_pending { "starting" } else { "not ready" }, lead)
    }

    /// How long its probes say that it may take to start.
    fn allowed_delay(&self) -> i64 {
        let delay = |container: &Value| {
            let startup = &container["startupProbe"];
            let tries = startup["periodSeconds"].int().saturating_mul(startup["failureThreshold"].int());
            [tries, startup["initialDelaySeconds"].int(), container["readinessProbe"]["initialDelaySeconds"].int()]
                .into_iter()
                .fold(0, i64::saturating_add)
        };
        self.manifest["spec"]["containers"].items().iter().map(delay).max().unwrap_or(0)
    }
}
