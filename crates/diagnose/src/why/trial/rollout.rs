//! What a family's controller would do until it has its way or is stuck, in a trial.

use coracle_model::json::Json;
use coracle_model::views::{IntOrPercent, PodState, Typed, UpdateStrategy};
use coracle_model::{Key, Resource};
use serde::Deserialize;
use serde_json::Value;

use super::{Order, patch_manifest, respawn, seat};
use crate::why::owner::TEMPLATE_HASH;
use crate::why::stage::Stage;
use crate::why::workloads;

/// A trial of more new pods than a cluster can hold is not begun.
const MOST_REPLICAS: i64 = 150_000;

/// How far a Deployment may go above and below its replicas.
pub struct Pace {
    pub surge: i64,
    pub unavailable: i64,
    /// As the Deployment has it.
    pub stated_unavailable: IntOrPercent,
}

impl Pace {
    pub fn of(deployment: &Value, replicas: i64) -> Self {
        let UpdateStrategy { r#type, rolling_update } =
            UpdateStrategy::deserialize(&deployment["spec"]["strategy"]).unwrap_or_default();
        let [surge, stated_unavailable] = [rolling_update.max_surge, rolling_update.max_unavailable]
            .map(|it| it.unwrap_or(IntOrPercent::Percent("25%".into())));
        let (surge, unavailable) = match (surge.of_rounded_up(replicas), stated_unavailable.of_rounded_down(replicas)) {
            _ if r#type == "Recreate" => (0, replicas),
            (0, 0) => (0, 1),
            (surge, unavailable) => (surge.clamp(0, replicas.max(0)), unavailable.clamp(0, replicas.max(0))),
        };
        Self { surge, unavailable, stated_unavailable }
    }
}

/// Whether all of the family's pods end up with nodes.
pub(super) fn converges(stage: &mut Stage, family: &Key, order: &Order) -> bool {
    let mut pods = stage.family(family);
    // They are about to make room.
    pods.iter().filter(|pod| pod.meta().is_terminating()).for_each(|pod| stage.delete(pod.key()));
    pods.retain(Typed::is_active);
    let replicas = order.replicas.unwrap_or_else(|| workloads::replicas_of(stage, family));
    let outcome = match family.resource {
        _ if replicas > MOST_REPLICAS => None,
        Resource::DEPLOYMENTS => roll(stage, family, pods, replicas, order),
        _ => replace_in_place(stage, family, pods, replicas, order),
    };
    outcome.is_some()
}

fn patched(pod: &Typed<PodState>, order: &Order) -> Option<Value> {
    let mut manifest = pod.object.to_value();
    order.patches.iter().try_for_each(|patch| patch_manifest(&mut manifest, Resource::PODS, patch))?;
    Some(manifest)
}

fn roll(stage: &mut Stage, family: &Key, pods: Vec<Typed<PodState>>, replicas: i64, order: &Order) -> Option<()> {
    let newest = workloads::newest_pod(stage, &pods)?.clone();
    let mut model = patched(&newest, order)?;
    if !order.patches.is_empty()
        && let Some(hash) = newest.meta().labels.get(TEMPLATE_HASH)
    {
        // Selectors that follow `matchLabelKeys` have it too.
        model = serde_json::from_str(&model.to_string().replace(&format!("\"{hash}\""), "\"next\"")).ok()?;
    }
    let is_new =
        |pod: &Typed<PodState>| order.patches.is_empty() && pod.meta().controller() == newest.meta().controller();
    let (mut new, mut old): (Vec<_>, Vec<_>) = pods.into_iter().partition(is_new);
    new.sort_by_key(|pod| pod.node_name.is_empty());
    new.drain(new.len().min(replicas.try_into().ok()?)..).for_each(|pod| stage.delete(pod.key()));
    // Those that are not ready go first, from the end.
    old.sort_by_key(|pod| (!pod.ready, pod.node_name.is_empty()));
    let mut waiting = Vec::from_iter(new.iter().filter(|pod| pod.node_name.is_empty()).map(|pod| pod.key().clone()));
    let (mut made, Pace { surge, unavailable, .. }) = (new.len() as i64, Pace::of(&stage.manifest(family), replicas));
    loop {
        let before = (made, old.len(), waiting.len());
        for _ in 0..(replicas - made).min(replicas + surge - made - old.len() as i64) {
            waiting.push(respawn(stage, model.clone(), false)?);
            made += 1;
        }
        waiting = seat(stage, waiting);
        let spare = old.len() as i64 + made - waiting.len() as i64 - (replicas - unavailable);
        (0..spare).map_while(|_| old.pop()).for_each(|pod| stage.delete(pod.key()));
        if before == (made, old.len(), waiting.len()) {
            return (old.is_empty() && waiting.is_empty()).then_some(());
        }
    }
}

/// For pods that go before their successors come.
fn replace_in_place(
    stage: &mut Stage,
    family: &Key,
    mut pods: Vec<Typed<PodState>>,
    replicas: i64,
    order: &Order,
) -> Option<()> {
    let keeps_running_pods = [Resource::REPLICA_SETS, Resource::REPLICATION_CONTROLLERS].contains(&family.resource);
    let mut model = patched(pods.first()?, order)?;
    match family.resource {
        Resource::STATEFUL_SETS => pods.sort_by_key(|pod| (pod.name().len(), pod.name().clone())),
        _ => pods.sort_by_key(|pod| pod.node_name.is_empty()),
    }
    pods.drain(pods.len().min(replicas.try_into().ok()?)..).for_each(|pod| stage.delete(pod.key()));
    let mut waiting = Vec::new();
    for pod in pods.iter().rev() {
        if !order.patches.is_empty() && !(keeps_running_pods && pod.ready) {
            waiting.push(respawn(stage, patched(pod, order)?, true)?);
        } else if pod.node_name.is_empty() {
            waiting.push(pod.key().clone());
        }
    }
    if family.resource == Resource::STATEFUL_SETS {
        // Each new pod gets claims of its own.
        model.at("spec").remove("volumes");
    }
    for _ in pods.len() as i64..replicas {
        waiting.push(respawn(stage, model.clone(), false)?);
    }
    seat(stage, waiting).is_empty().then_some(())
}
