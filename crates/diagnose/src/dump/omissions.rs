//! Restores what people trim from a report, where the rest implies it.

use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::views::{NodeState, Phase, PodState, Typed, View};
use coracle_model::{Object, conditions};
use coracle_scheduler::storage::{BIND_COMPLETED, Claim, Volume};
use serde_json::{Value, json};

use crate::Snapshot;

const USUAL_MAX_PODS: &str = "110";

pub fn restore(snapshot: &mut Snapshot) {
    amend(snapshot, bound_claim);
    amend(snapshot, ready_pod);
    amend(snapshot, node_with_room);
}

/// `amended` gives nothing for an object that is to stay as it is.
fn amend<V: View>(snapshot: &mut Snapshot, amended: fn(&Snapshot, &Typed<V>) -> Option<Value>) {
    let manifests = snapshot.list::<V>("").filter_map(|it| amended(snapshot, &it));
    for object in Vec::from_iter(manifests.filter_map(|it| Object::new(V::RESOURCE, &it).ok())) {
        snapshot.insert(Arc::new(object));
    }
}

/// It is bound by its phase or, if it has none, by its volume's word.
fn bound_claim(snapshot: &Snapshot, claim: &Typed<Claim>) -> Option<Value> {
    let is_bound = match claim.status.phase.as_str() {
        "" => snapshot.get::<Volume>("", &claim.spec.volume_name).is_some_and(|it| it.is_meant_for(&claim.object)),
        phase => phase == "Bound" && !claim.spec.volume_name.is_empty(),
    };
    let mut manifest = (is_bound && !claim.is_bound()).then(|| claim.object.to_value())?;
    manifest.at("metadata").at("annotations").set(BIND_COMPLETED, "yes");
    manifest.at("status").set("phase", "Bound");
    Some(manifest)
}

/// A kubelet gives every running pod a Ready condition.
fn ready_pod(_: &Snapshot, pod: &Typed<PodState>) -> Option<Value> {
    let is_doubtful = pod.phase == Phase::Running && !pod.ready && pod.ready_changed.is_none();
    let mut manifest = is_doubtful.then(|| pod.object.to_value())?;
    let status = manifest.at("status");
    let has_unready = status["containerStatuses"].items().iter().any(|it| !it["ready"].is_true());
    if has_unready || conditions::find(status, "Ready").is_some() {
        return None;
    }
    status.push_to("conditions", json!({"type": "Ready", "status": "True"}));
    Some(manifest)
}

/// A kubelet that is ready has said what it can allocate, pods included.
fn node_with_room(_: &Snapshot, node: &Typed<NodeState>) -> Option<Value> {
    let is_stated = coracle_scheduler::Node::from_object(&node.object).allocatable.get("pods") > 0;
    let mut manifest = (node.is_ready() && !is_stated).then(|| node.object.to_value())?;
    let status = manifest.at("status");
    let capacity = status["capacity"].clone();
    status.set_absent("allocatable", capacity);
    status.at("allocatable").set_absent("pods", USUAL_MAX_PODS);
    Some(manifest)
}
