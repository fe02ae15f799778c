//! Why a pod is not ready.

mod containers;
mod mounts;
mod references;

use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::views::{NodeState, Phase, PodState, Typed};
use coracle_model::{Key, Object, Resource, conditions};
use serde_json::Value;

use super::stage::{PATIENCE_SECONDS, Stage};
use super::trouble::{Cause, Lead, Trouble};
use super::{prose, scheduling};

/// A pod that is ready between so many restarts may still be in a loop.
const SUSPICIOUS_RESTARTS: i32 = 3;

/// A pod that has a node, and something amiss.
pub struct Patient<'a> {
    stage: &'a Stage,
    object: &'a Object,
    manifest: Value,
    family: Key,
}

pub fn examine(stage: &mut Stage, object: &Arc<Object>) -> Option<Trouble> {
    let pod = Typed::<PodState>::new(object.clone());
    if pod.phase == Phase::Succeeded {
        return None;
    }
    if pod.node_name.is_empty() && pod.phase != Phase::Failed {
        return scheduling::examine(stage, object);
    }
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
    let patient = Patient { stage, object, manifest: object.to_value(), family: stage.family_of(&object.key) };
    match pod.phase {
        Phase::Failed => Some(patient.failure()),
        _ if pod.ready => patient.containers(),
        _ if stage.lacks(&node) => Some(patient.missing_node(&node)),
        _ => patient.containers().or_else(|| patient.mounts()).or_else(|| Some(patient.waiting())),
    }
}

impl Patient<'_> {
    fn name(&self) -> &str {
        self.object.name()
    }

    fn missing_node(&self, node: &Key) -> Trouble {
        let names = self.stage.snapshot.objects(Resource::NODES, "").map(|it| it.name().as_str());
        let nearest = prose::nearest(&node.name, names).map(str::to_owned);
        let message = format!(
            "pod {} is bound to node {}, which does not exist{}",
            self.name(),
            node.name,
            prose::suggestion(&nearest)
        );
        let action = self.stage.change_template(&self.object.key, serde_json::json!({"spec": {"nodeName": null}}));
        let cause =
            Cause::new(&self.family, "NoSuchNode", message).at(super::owner::field(&self.family, "spec.nodeName"));
        let goal = super::trial::Goal::Runs(vec![self.object.key.clone()]);
        Trouble::new("on a node that does not exist", cause.try_fix("Let the scheduler choose a node", action, goal))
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
                    .at(super::owner::field(&self.family, "spec.activeDeadlineSeconds"))
            }
            _ => {
                let cause = Cause::new(
                    &self.family,
                    "RefusedByNode",
                    format!("node {node} has refused pod {} with {reason}: {said}", self.name()),
                );
                let was_scheduled = conditions::find(status, "PodScheduled").is_some()
                    || self.stage.event(self.object, &["Scheduled"]).is_some();
                let action =
                    self.stage.change_template(&self.object.key, serde_json::json!({"spec": {"nodeName": null}}));
                match was_scheduled {
                    true => cause,
                    false => cause
                        .detail([
                            "A pod with nodeName set passes the scheduler by, and so does not wait for room".to_owned()
                        ])
                        .advise("Make room on the node, or let the scheduler choose one", action),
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
                    .at(super::owner::field(&self.family, "spec.readinessGates")),
            );
        }
        let since = self.object.meta.creation_timestamp;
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
        let logs = super::action::Action::command(stage.kubectl_on("logs", &self.object.key, &["--all-containers"]));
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
