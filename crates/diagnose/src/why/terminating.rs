//! Why an object that has been deleted is still there.

use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::views::{NodeState, PodState};
use coracle_model::{Key, Object, Resource, time};
use coracle_scheduler::storage::Volume;
use serde_json::json;

use super::action::Action;
use super::claims::{self, VolumeFailure};
use super::stage::Stage;
use super::trial::Goal;
use super::trouble::{Cause, Lead, Trouble};
use super::{owner, prose, services};

/// How long after its grace period the cluster's own controllers may take.
const SLACK_SECONDS: i64 = 60;
const CUSTOM_RESOURCE_CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";
/// Finalizers that a controller of the cluster's own lifts by itself, before long.
const PROMPT: [&str; 5] =
    ["batch.kubernetes.io/", "coracle.dev/", "external-", "kubernetes.io/pv-controller", "service.kubernetes.io/"];

pub fn examine(stage: &mut Stage, object: &Arc<Object>) -> Trouble {
    let key = &object.key;
    let mut leads = match key.resource {
        Resource::PODS => Vec::from_iter(lingering_pod(stage, object)),
        Resource::NAMESPACES => contents(stage, object),
        Resource::INSTANCES => vec![Resource::NODES.key("", key.name.clone()).into()],
        _ => Vec::new(),
    };
    leads.extend(object.meta.finalizers.iter().flat_map(|finalizer| behind(stage, object, finalizer)));
    if leads.is_empty() {
        leads.push(waiting(stage, object, "").into());
    }
    Trouble { symptom: "terminating".to_owned(), leads }
}

fn waiting(stage: &Stage, object: &Object, for_what: &str) -> Cause {
    let since = object.meta.deletion_timestamp;
    let message = format!("{} has been terminating{}{for_what}", stage.name(&object.key), stage.for_how_long(since));
    Cause::waiting(&object.key, message, stage.has_lasted(since, SLACK_SECONDS))
}

fn lingering_pod(stage: &Stage, pod: &Object) -> Option<Lead> {
    let node = pod.view::<PodState>().node_name.clone();
    let grace = pod.meta.deletion_grace_period_seconds;
    if grace == Some(0) || grace.is_none() && !pod.meta.finalizers.is_empty() {
        return None;
    }
    if stage.snapshot.get::<NodeState>("", &node).is_some_and(|node| !node.is_ready()) {
        return Some(Resource::NODES.key("", node).into());
    }
    let force = Action::command(stage.kubectl_on("delete", &pod.key, &["--force", "--grace-period=0"]));
    if let Some(cause) = claims::slow_driver(stage, pod).filter(|_| pod.view::<PodState>().phase.is_finished()) {
        return Some(cause.into());
    }
    let cause =
        match (stage.event(pod, &["FailedKillPod", "FailedUnmount", "FailedPreStopHook"]), pod.meta.deletion_timestamp)
        {
            (Some(event), _) if event.reason == "FailedKillPod" => Cause::new(
                &pod.key,
                "CannotStop",
                format!("node {node} cannot stop pod {}: {}", pod.name(), prose::quoted(&event.message)),
            ),
            (Some(event), _) if event.reason == "FailedUnmount" => {
                return Some(still_mounted(pod, &node, &event.message, force).into());
            }
            (_, Some(deadline)) if deadline > stage.snapshot.taken => Cause::passing(
                &pod.key,
                format!("{} has until {} to stop", stage.name(&pod.key), time::format(deadline)),
            ),
            _ => waiting(stage, pod, &format!(" on node {node}")),
        };
    Some(cause.advise("Forget the pod, though its containers may run on", force).into())
}

fn still_mounted(pod: &Object, node: &str, said: &str, force: Action) -> Cause {
    let message = match VolumeFailure::parse(said) {
        Some(failure) => {
            format!("pod {} stays, as node {node} cannot unmount volume {}: {failure}", pod.name(), failure.volume)
        }
        None => format!("pod {} stays, as node {node} cannot unmount a volume: {}", pod.name(), prose::quoted(said)),
    };
    Cause::new(&pod.key, "UnmountFailed", message)
        .at("spec.volumes")
        .advise("Mend the driver, and the node tries again. Or forget the pod, though its volume stays mounted", force)
}

fn see<'a>(objects: impl Iterator<Item = &'a Arc<Object>>) -> Vec<Lead> {
    objects.map(|it| it.key.clone().into()).collect()
}

fn behind(stage: &Stage, object: &Arc<Object>, finalizer: &str) -> Vec<Lead> {
    let (key, name) = (&object.key, stage.name(&object.key));
    let leads = match finalizer {
        "kubernetes.io/pvc-protection" => claim_users(stage, key),
        "kubernetes.io/pv-protection" => {
            let claim = object.view::<Volume>().claim().and_then(|claim| stage.snapshot.object(&claim));
            let held = |claim: &Arc<Object>| match claim.meta.is_terminating() {
                true => Lead::from(claim.key.clone()),
                false => {
                    Cause::new(key, "VolumeInUse", format!("{name} stays while it is bound to claim {}", claim.key))
                        .at("metadata.finalizers")
                        .advise("Delete the claim, if its data can go", stage.remove(&claim.key))
                        .into()
                }
            };
            Vec::from_iter(claim.map(held))
        }
        "foregroundDeletion" => {
            let pods = stage.family(key).into_iter().map(|pod| pod.key().clone().into());
            let sets_pods = object
                .meta
                .controller()
                .map(|it| stage.family(&owner::key_of(&stage.snapshot, &key.namespace, it)))
                .unwrap_or_default();
            let sets_pods =
                sets_pods.into_iter().filter(|pod| pod.meta().is_terminating()).map(|pod| pod.key().clone().into());
            see(stage.dependents(object).filter(|it| it.meta.is_terminating()))
                .into_iter()
                .chain(pods)
                .chain(sets_pods)
                .collect()
        }
        CUSTOM_RESOURCE_CLEANUP => {
            see(stage.snapshot.all().filter(|it| it.key.resource.as_str() == key.name && it.meta.is_terminating()))
        }
        "orphan" => Vec::new(),
        _ if PROMPT.iter().any(|it| finalizer.starts_with(it)) => {
            let failure =
                stage.event(object, &["VolumeFailedDelete", "SyncLoadBalancerFailed"]).map(|it| it.message.clone());
            let failure =
                failure.or_else(|| object.to_value()["status"]["detachError"]["message"].as_str().map(str::to_owned));
            let failed = |said: String| {
                Cause::new(key, "CleanupFailed", format!("{name} cannot be cleaned up: {}", prose::quoted(&said)))
            };
            Vec::from_iter(failure.map(|said| failed(said).at("metadata.finalizers").into()))
        }
        _ => {
            let domain = finalizer.split('/').next().unwrap_or_default();
            let message = format!(
                "{name} waits for the finalizer {finalizer}, which only the controller for {domain} lifts: \
                 it does not run, or its clean-up fails"
            );
            let cause = Cause::new(key, "Finalizer", message).at(format!("metadata.finalizers[{finalizer}]"));
            let cause = Cause { is_shared: true, ..cause };
            vec![
                cause
                    .advise(
                        "Mend that controller or, at the price of its clean-up, lift the finalizer by hand",
                        lift(stage, object, finalizer),
                    )
                    .into(),
            ]
        }
    };
    let own = || vec![waiting(stage, object, &format!(", for the finalizer {finalizer}")).into()];
    if leads.is_empty() && key.resource != Resource::PODS { own() } else { leads }
}

fn lift(stage: &Stage, object: &Object, finalizer: &str) -> Action {
    let others = Vec::from_iter(object.meta.finalizers.iter().filter(|it| *it != finalizer));
    let patch = json!({"metadata": {"finalizers": (!others.is_empty()).then_some(others)}}).to_string();
    Action::command(stage.kubectl_on("patch", &object.key, &["--type=merge", "-p", &patch]))
}

fn claim_users(stage: &Stage, claim: &Key) -> Vec<Lead> {
    stage.sees(Resource::PODS, &claim.namespace);
    let users = Vec::from_iter(stage.users_of(claim).into_iter().filter(|pod| !pod.node_name.is_empty()));
    let (leaving, staying): (Vec<_>, Vec<_>) = users.iter().partition(|pod| pod.meta().is_terminating());
    let mut leads = Vec::from_iter(leaving.iter().map(|pod| Lead::from(pod.key().clone())));
    if !staying.is_empty() {
        let message = format!(
            "{} has been deleted, but stays while pod {} names it",
            stage.name(claim),
            prose::some_of(staying.iter().map(|pod| pod.name()))
        );
        let removal = staying.iter().map(|pod| stage.remove(pod.key())).collect();
        leads.push(
            Cause::new(claim, "ClaimInUse", message)
                .at("metadata.finalizers")
                .try_fix("Delete what uses it", removal, Goal::Mends(claim.clone()))
                .into(),
        );
    }
    leads
}

fn contents(stage: &Stage, namespace: &Object) -> Vec<Lead> {
    let left = stage.snapshot.all().filter(|it| it.namespace() == namespace.name() && it.meta.is_terminating());
    let mut leads = see(left);
    let manifest = namespace.to_value();
    let complaints =
        Vec::from_iter(manifest["status"]["conditions"].items().iter().filter(|it| it["status"] == "True"));
    if complaints.iter().any(|it| it["type"] == "NamespaceDeletionDiscoveryFailure") {
        let apis = stage.snapshot.objects(Resource::API_SERVICES, "");
        leads.extend(see(apis.filter(|api| services::examine_api(stage, api).is_some())));
    }
    if leads.is_empty() && !complaints.is_empty() {
        let cause =
            Cause::new(&namespace.key, "ContentRemains", format!("namespace {} cannot be emptied", namespace.name()));
        leads.push(cause.detail(complaints.iter().map(|it| prose::quoted(it["message"].text()))).into());
    }
    leads
}
