//! Takes a pod from its binding to its end: admits it, has its containers run or stopped, and writes its status.

mod conditions;
mod container;
pub mod image;
mod lifecycle;
mod notes;
mod preparation;
mod references;
mod resize;
mod status;
mod workload;

use std::net::Ipv4Addr;
use std::sync::Arc;

use coracle_api::nodes::Usage;
use coracle_api::{DeleteOptions, Reason, Result};
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{PodState, Typed};
use coracle_model::{Key, Object, Resource};
use coracle_reconcile::Next;
use coracle_scheduler::{Node, Pod, Resources, Shortage};
use lifecycle::Pass;
pub use notes::Notes;
pub use preparation::{IMAGE_BACK_OFF, IMAGE_FAILURE};
use serde_json::Value;
pub use status::{ContainerStatus, Exit, State, Status};
pub use workload::{Amounts, Container, ContainerKind, Requirements, Workload};

use crate::admission::{self, Rejection};
use crate::disks::Mounting;
use crate::host::{Host, Residents};
use crate::runtime::{Effects, Event};
use crate::{Agent, pressure};

/// A controller replaces a rejected pod at once. Its pods are this old before they are rejected, so that it cannot spin.
const REJECTION_PACE_SECONDS: i64 = 1;
/// Only an event tells of a failed mount, so it is repeated before it expires.
const MOUNT_REMINDER_SECONDS: i64 = 1800;

/// Counts a pod that an earlier process has admitted.
pub fn adopt(residents: &mut Residents, pod: &Typed<PodState>) {
    if !pod.phase.is_finished()
        && let workload = pod.object.parse::<Workload>()
        && let Ok(address) = workload.status.pod_ip.parse()
    {
        residents.add(pod.meta().uid.clone(), &resize::as_allocated(&pod.object, &workload), address);
    }
}

pub async fn sync(agent: Arc<Agent>, key: Key) -> Result<Next> {
    let Some(state) = agent.context.cache.object(&key).map(Typed::<PodState>::new) else { return Ok(Next::OnChange) };
    let host = agent.host(&state.node_name).filter(|_| !agent.context.cache.rests(&state.object));
    let Some(host) = host else { return Ok(Next::OnChange) };
    let outcome = if state.phase.is_finished() {
        remove_if_asked(&agent, &host, &state.object).await.map(|()| Next::OnChange)
    } else {
        advance(&agent, &host, &state.object).await
    };
    match outcome {
        // The write that got in first has queued the pod again.
        Err(error) if matches!(error.reason, Reason::Conflict | Reason::NotFound) => Ok(Next::OnChange),
        outcome => outcome,
    }
}

async fn advance(agent: &Agent, host: &Host, object: &Arc<Object>) -> Result<Next> {
    let workload: Workload = object.parse();
    // A status holds whole seconds, and what is computed must equal what is read back.
    let now = agent.context.world.now();
    let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
    let address = match admit(agent, host, object, &workload) {
        Admission::Admitted(address) => Some(address),
        Admission::Leaving => None,
        Admission::Outdated => return Ok(Next::OnChange),
        Admission::Rejected(rejection) => return reject(agent, host, object, &rejection, now).await,
    };
    let (mut effects, known) = (Effects::default(), host.residents.lock().notes_of(&object.meta.uid));
    let (mut notes, runtime) = (Notes::default(), host.runtime_for(&workload));
    let had_sandbox = !workload.status.pod_ip.is_empty();
    let has_lost_sandbox = had_sandbox && runtime.has_lost(object);
    // A pod gets its address with its sandbox, which comes after its volumes.
    let has_sandbox = had_sandbox && !has_lost_sandbox
        || !had_sandbox && !object.meta.is_terminating() && {
            let Mounting { is_pending, mut failures, next_look } =
                references::mount_claims(agent, runtime, object, &workload);
            next_look.into_iter().for_each(|time| effects.wake_at(time));
            failures.extend(references::mount_failures(agent, &object.key, &workload));
            notes.mount_failures = tell_of_mounts(failures, &known, now, &mut effects);
            notes.mount_failures.is_none() && !is_pending && address.is_some_and(|it| runtime.prepare(object, it))
        };
    let postponement = resize::allocate(agent, host, object, &workload);
    let pod_ip = address.filter(|_| has_sandbox);
    let pass =
        Pass { agent, runtime, object, pod: &workload, pod_ip, has_lost_sandbox, now, notes: &known, postponement };
    let status = pass.status(host.subnet.node_address(), &mut notes, &mut effects);
    if status != workload.status {
        write_status(agent, object, |pod| status.write_into(pod)).await?;
    }
    let usage: Usage = agent.usage_in(host, object, &workload, &status).into_iter().map(|(_, usage)| usage).sum();
    host.residents.lock().note_memory(&object.meta.uid, usage.memory.units());
    if notes != known {
        host.residents.lock().keep_notes(&object.meta.uid, notes);
    }
    let subject = subject_of_events(object, &workload);
    for Event { field_path, severity, reason, message } in effects.events {
        host.events.record(&subject, &field_path, severity, reason, message);
    }
    Ok(effects.next_look.into())
}

/// Returns what to note of the failures, if there are any.
fn tell_of_mounts(
    failures: Vec<String>,
    known: &Notes,
    now: Timestamp,
    effects: &mut Effects,
) -> Option<(Vec<String>, Timestamp)> {
    if failures.is_empty() {
        return None;
    }
    let told = known.mount_failures.as_ref().filter(|(_, reminder)| now < *reminder);
    for failure in failures.iter().filter(|failure| told.is_none_or(|(told, _)| !told.contains(failure))) {
        effects.about_pod("Warning", "FailedMount", failure);
    }
    let reminder = told.map_or(time::after_seconds(now, MOUNT_REMINDER_SECONDS), |(_, reminder)| *reminder);
    effects.wake_at(reminder);
    Some((failures, reminder))
}

/// How a kubelet's messages name a pod.
pub fn label(pod: &Object) -> String {
    format!("{}_{}({})", pod.name(), pod.namespace(), pod.meta.uid)
}

/// `kubectl describe` looks for a mirror pod's events under the UID of its static pod.
fn subject_of_events(pod: &Arc<Object>, workload: &Workload) -> Arc<Object> {
    let mut subject = pod.clone();
    if let Some(uid) = workload.mirrored_uid() {
        Arc::make_mut(&mut subject).meta.uid = uid.clone();
    }
    subject
}

enum Admission {
    Admitted(Ipv4Addr),
    Rejected(Rejection),
    /// It was deleted before the node had seen it.
    Leaving,
    /// The pod has changed since it was read, or the node is gone.
    Outdated,
}

fn admit(agent: &Agent, host: &Host, object: &Object, workload: &Workload) -> Admission {
    let (cache, uid) = (&agent.context.cache, &object.meta.uid);
    let mut residents = host.residents.lock();
    if std::mem::take(&mut residents.are_uncounted) {
        cache.pods_on(&host.name).iter().for_each(|pod| adopt(&mut residents, pod));
    }
    if let Some(address) = residents.address_of(uid) {
        return Admission::Admitted(address);
    }
    if object.meta.is_terminating() {
        return Admission::Leaving;
    }
    // Checked under the lock, so that a pod is never added after its removal has been heard of.
    let is_current = cache.object(&object.key).is_some_and(|latest| latest.revision == object.revision);
    let Some(node) = cache.object(&Resource::NODES.key("", host.name.clone())).filter(|_| is_current) else {
        return Admission::Outdated;
    };
    let pod = Pod::from_object(object);
    if host.pressure.lock().holds(agent.context.world.now()) && pressure::turns_away(object, &pod) {
        return Admission::Rejected(Rejection::MemoryPressure);
    }
    if workload.mirrored_uid().is_none()
        && let Err(rejection) = admission::check(&pod, workload, &Node::from_object(&node), residents.usage())
    {
        return Admission::Rejected(rejection);
    }
    let address = if workload.spec.host_network { Some(host.subnet.node_address()) } else { residents.free_address() };
    let Some(address) = address else {
        let used = residents.usage().requested.pods;
        let shortage = Shortage { resource: Resources::PODS.into(), requested: 1, used, allocatable: used };
        return Admission::Rejected(Rejection::OutOf(shortage));
    };
    residents.add(uid.clone(), &pod, address);
    Admission::Admitted(address)
}

async fn reject(agent: &Agent, host: &Host, pod: &Arc<Object>, rejection: &Rejection, now: Timestamp) -> Result<Next> {
    let due = time::after_seconds(pod.meta.creation_timestamp.unwrap_or_default(), REJECTION_PACE_SECONDS);
    if pod.meta.controller().is_some() && now < due {
        return Ok(Next::At(due));
    }
    let fail = |object: &mut Value| {
        let status = object.at("status");
        status.set("phase", "Failed");
        status.set("reason", rejection.reason().as_str());
        status.set("message", format!("Pod was rejected: {rejection}"));
        status.set("startTime", time::format(now));
        status.set("observedGeneration", pod.meta.generation);
        status.remove("conditions");
    };
    write_status(agent, pod, fail).await?;
    host.events.warning(pod, rejection.reason(), rejection.to_string());
    Ok(Next::OnChange)
}

/// Fails unless the pod is still as it was read.
async fn write_status(agent: &Agent, pod: &Object, edit: impl Fn(&mut Value) + Sync) -> Result<()> {
    let edit = |object: &mut Value| {
        object.at("metadata").set("resourceVersion", pod.revision.to_string());
        edit(object);
    };
    agent.context.client.edit_status(pod, edit).await.map(drop)
}

/// Ends the grace period of a finished pod. Its finalizers may keep it still.
async fn remove_if_asked(agent: &Agent, host: &Host, pod: &Object) -> Result<()> {
    if pod.meta.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0) && !host.runtime.awaits_unmount(pod) {
        let at_once = DeleteOptions { grace_period_seconds: Some(0), ..DeleteOptions::default() };
        agent.context.client.delete_with(pod, at_once).await?;
    }
    Ok(())
}
