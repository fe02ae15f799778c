//! What the scheduler and the autoscaler would do with some pods, in a trial.

use coracle_model::json::Json;
use coracle_model::world::Chance;
use coracle_model::{Key, Resource};
use coracle_scheduler::Pod;
use coracle_scheduler::storage::{VOLUMES, Volume};
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use crate::why::stage::Stage;
use crate::why::{autoscaler, claims};

/// Makes a pod like `model` that has no node yet, unless a quota refuses it.
/// It keeps the name only if it `is_namesake`.
pub fn respawn(stage: &mut Stage, mut model: Value, is_namesake: bool) -> Option<Key> {
    if !is_namesake {
        let name = stage.new_name(model["metadata"]["name"].text());
        model.at("metadata").set("name", name.as_str());
        // Their claims would be made for the new name.
        if let Some(volumes) = model.at("spec").get_mut("volumes").and_then(Value::as_array_mut) {
            volumes.retain(|volume| volume["ephemeral"].is_null());
        }
    }
    model.at("metadata").remove("deletionTimestamp");
    model.at("spec").remove("nodeName");
    model.set("status", json!({"phase": "Pending"}));
    stage.admit(Resource::PODS, &model)
}

/// Gives each pod a node where it can, and takes it to be ready there. Returns the others. No pod is preempted.
pub fn seat(stage: &mut Stage, mut homeless: Vec<Key>) -> Vec<Key> {
    let (mut chance, mut has_grown) = (Chance::seeded(0), false);
    loop {
        let (mut refused, waiting) = (FxHashSet::default(), homeless.len());
        homeless.retain(|key| {
            let Some(pod) = stage.placeable(key).filter(|pod| !refused.contains(pod.template())).cloned() else {
                return true;
            };
            if may_miss_its_disk(stage, &pod) {
                return true;
            }
            if !pod.node_name.is_empty() {
                return start(stage, &pod, &pod.node_name).is_none();
            }
            match stage.placement.place(&pod, &mut chance) {
                Ok(node) => start(stage, &pod, &node).is_none(),
                Err(refusal) => {
                    stage.spend(refusal.refusals.len() / 4);
                    refused.insert(pod.template().clone());
                    true
                }
            }
        });
        if homeless.is_empty() || has_grown && homeless.len() == waiting || !autoscaler::grow_for(stage, &homeless) {
            return homeless;
        }
        has_grown = true;
    }
}

/// The scheduler does not keep a pod with the others that use its disk, and on any other node it would never start.
fn may_miss_its_disk(stage: &Stage, pod: &Pod) -> bool {
    claims::rival_node(stage, &pod.key).is_some_and(|rival| {
        let others = stage.placement.hosts().map(|host| &host.node.name).filter(|name| **name != rival);
        !pod.node_name.is_empty() || stage.placement.first_fit(pod, others).is_some()
    })
}

fn start(stage: &mut Stage, pod: &Pod, node: &str) -> Option<Key> {
    for mount in &pod.mounts {
        if let Some((claim, volume)) = claims::free_volume_at(stage, &mount.claim, node) {
            let reservation = json!({"spec": {"claimRef": Volume::reference_to(&claim.object)}});
            super::patch_object(stage, &VOLUMES.key("", volume.name().clone()), &reservation)?;
        }
    }
    let mut manifest = stage.manifest(&pod.key);
    manifest.at("spec").set("nodeName", node);
    manifest.set("status", json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}));
    stage.put(Resource::PODS, &manifest)
}
