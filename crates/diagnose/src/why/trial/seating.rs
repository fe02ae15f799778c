//! What the scheduler and the autoscaler would do with some pods, in a trial.

use coracle_model::json::Json;
use coracle_model::world::Chance;
use coracle_model::{Key, Resource};
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use crate::why::autoscaler;
use crate::why::stage::Stage;

/// Makes a pod like `model` that has no node yet. It keeps the name only if it `is_namesake`.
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
    stage.put(Resource::PODS, &model)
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
            match stage.placement.place(&pod, &mut chance) {
                Ok(node) => start(stage, key, &node).is_none(),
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

fn start(stage: &mut Stage, pod: &Key, node: &str) -> Option<Key> {
    let mut manifest = stage.manifest(pod);
    manifest.at("spec").set("nodeName", node);
    manifest.set("status", json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}));
    stage.put(Resource::PODS, &manifest)
}
