//! Has each custom kind served from the first moment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_api::custom::DEFINITIONS;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use coracle_model::{Object, Resource, conditions};
use serde_json::{Value, json};

use crate::draft::Draft;

pub fn complete(draft: &mut Draft) {
    let mut by_kind = BTreeMap::<Resource, Vec<Arc<Object>>>::new();
    for object in draft.copy.all().filter(|object| draft.kind(object.key.resource).is_none()) {
        by_kind.entry(object.key.resource).or_default().push(object.clone());
    }
    for (resource, objects) in by_kind {
        let key = DEFINITIONS.key("", resource.as_str());
        if let Some(first) = objects.first().filter(|_| draft.copy.object(&key).is_none()) {
            draft.stand_in(&key, lenient_definition(first, &objects));
        }
    }
    let now = draft.copy.taken;
    for definition in draft.all(DEFINITIONS) {
        if conditions::find(&definition.to_value()["status"], "Established").is_none() {
            draft.edit(&definition.key, |it| establish(it, now));
        }
    }
}

/// It takes any fields, in each version that its objects have.
fn lenient_definition(first: &Object, objects: &[Arc<Object>]) -> Value {
    let (resource, sample) = (first.key.resource, first.to_value());
    let mut subresources = json!({"status": {}});
    if sample["spec"]["replicas"].is_i64() {
        subresources
            .set("scale", json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}));
    }
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let names = BTreeSet::from_iter(objects.iter().filter_map(|it| it.api_version.rsplit('/').next()));
    let versions = names.iter().enumerate().map(|(place, name)| {
        json!({"name": name, "served": true, "storage": place == 0, "schema": schema, "subresources": subresources})
    });
    let approval =
        resource.group().ends_with(".k8s.io").then(|| json!({"api-approved.kubernetes.io": "unapproved, a stand-in"}));
    json!({
        "metadata": {"generation": 1, "annotations": approval},
        "spec": {
            "group": resource.group(), "names": {"kind": first.kind, "plural": resource.plural()},
            "scope": if first.namespace().is_empty() { "Cluster" } else { "Namespaced" },
            "versions": Value::from_iter(versions),
        },
    })
}

fn establish(definition: &mut Value, now: Timestamp) {
    let names = definition["spec"]["names"].clone();
    definition.at("status").set("acceptedNames", names);
    let established = json!({
        "type": "Established", "status": "True",
        "reason": "InitialNamesAccepted", "message": "the initial names have been accepted",
    });
    conditions::set(definition.at("status"), established, now);
}
