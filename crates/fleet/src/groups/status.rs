//! A group's counts, and the condition that says what it waits for.

use coracle_api::Result;
use coracle_model::fleet::InstanceGroup;
use coracle_model::json::Json;
use coracle_model::views::{Condition, Typed};
use coracle_model::{Text, conditions};
use coracle_reconcile::Context;
use serde_json::{Value, json};

use super::Member;
use crate::provider::Shortage;

const CONDITION: &str = "Ready";
const READY: &str = "Ready";
const NO_CAPACITY: &str = "NoCapacity";
const UNAVAILABLE: &str = "ProviderUnavailable";

/// Why the group, as its spec is now, cannot launch the instances that it lacks.
pub fn shortage_of(group: &Typed<InstanceGroup>) -> Option<&Text> {
    let is_current = group.status.observed_generation == group.meta().generation;
    let condition = Condition::find(&group.status.conditions, CONDITION)?;
    (is_current && [NO_CAPACITY, UNAVAILABLE].contains(&condition.reason.as_str())).then_some(&condition.message)
}

pub async fn report(
    context: &Context,
    group: &Typed<InstanceGroup>,
    members: &[Member],
    shortage: Option<Shortage>,
) -> Result<()> {
    let ready = members.iter().filter(|member| member.is_ready() && member.drain().is_none()).count();
    let updated = members.iter().filter(|member| !member.is_obsolete).count();
    let (reason, message) = match shortage {
        Some(shortage @ Shortage::NoCapacity) => (NO_CAPACITY, shortage.message().into()),
        Some(Shortage::Unavailable(lack)) => (UNAVAILABLE, lack.into()),
        None => progress(members, ready, group.spec.replicas),
    };
    let (known, generation) = (&group.status, group.meta().generation);
    if (known.observed_generation, known.replicas, known.ready_replicas, known.updated_replicas)
        == (generation, members.len(), ready, updated)
        && Condition::find(&known.conditions, CONDITION).is_some_and(|it| it.reason == reason && it.message == message)
    {
        return Ok(());
    }
    let condition = json!({
        "type": CONDITION, "status": if reason == READY { "True" } else { "False" },
        "reason": reason, "message": message, "observedGeneration": generation,
    });
    let edit = |group: &mut Value| {
        let status = group.at("status");
        status.set("observedGeneration", generation);
        status.set("replicas", members.len());
        status.set("readyReplicas", ready);
        status.set("updatedReplicas", updated);
        conditions::set(status, condition.clone(), context.world.now());
    };
    context.client.edit_status(&group.object, edit).await.map(drop)
}

fn progress(members: &[Member], ready: usize, target: usize) -> (&'static str, String) {
    let drains = || members.iter().filter_map(|it| Some((it.name(), it.instance.status.drain.as_ref()?)));
    if let Some((node, drain)) = drains().find(|(_, drain)| !drain.blocker.is_empty()) {
        return ("DrainBlocked", format!("draining node {node}: {}", drain.blocker));
    }
    let unready = members.iter().find(|member| !member.is_ready());
    let (reason, message) = match (drains().next(), unready) {
        (Some((node, _)), _) => ("Draining", format!("draining node {node}")),
        (_, Some(it)) if it.node.is_none() => ("Booting", format!("waiting for instance {} to register", it.name())),
        (_, Some(it)) => ("NodeNotReady", format!("node {} is not ready", it.name())),
        _ if ready != target => ("Resizing", format!("{ready} of {target} nodes are ready")),
        _ => (READY, String::new()),
    };
    match members.iter().filter(|member| member.is_obsolete).count() {
        0 => (reason, message),
        left if message.is_empty() => ("Rolling", format!("{left} left to replace")),
        left => ("Rolling", format!("{left} left to replace; {message}")),
    }
}
