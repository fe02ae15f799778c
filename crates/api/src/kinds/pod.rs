//! Pod: defaults, validation and columns.

mod creation;
pub(super) mod defaults;
mod gates;
mod image;
mod profiles;
pub(super) mod template;
mod totals;

use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use coracle_model::views::PodState;
use coracle_model::{Object, Resource, Text};
use serde_json::Value;

use crate::kind::{Kind, Rules, Subresource};

/// The lists of containers that a pod is created with.
const STARTUP_CONTAINERS: [&str; 2] = ["initContainers", "containers"];
const ALL_CONTAINERS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];
const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];
const LIFECYCLE_HOOKS: [&str; 2] = ["postStart", "preStop"];

fn startup_containers(spec: &Value) -> impl Iterator<Item = &Value> {
    STARTUP_CONTAINERS.into_iter().flat_map(|list| spec[list].items())
}

/// Whether an init container keeps running beside the others.
fn is_sidecar(init_container: &Value) -> bool {
    init_container["restartPolicy"] == "Always"
}

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["po".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Binding, Subresource::Eviction, Subresource::Status],
        has_generation: true,
        returns_deleted: true,
        ..Kind::namespaced("v1", "Pod", Resource::PODS, Pod)
    }
}

struct Pod;

impl Rules for Pod {
    fn set_defaults(&self, pod: &mut Value) {
        defaults::pod(pod);
    }

    fn prepare_create(&self, pod: &mut Value, now: Timestamp) {
        creation::prepare(pod, now);
    }

    fn prepare_update(&self, pod: &mut Value, _old: &Value) {
        gates::drop_from_spec(pod.at("spec"));
    }

    fn prepare_status_update(&self, pod: &mut Value, old: &Value) {
        for member in ["ownerReferences", "deletionTimestamp"] {
            pod.at("metadata").set(member, old["metadata"][member].clone());
        }
        let status = pod.at("status");
        status.set_default("qosClass", old["status"]["qosClass"].clone());
        gates::drop_from_status(status);
    }

    fn grace_period(&self, pod: &Object, requested: Option<i64>) -> Option<i64> {
        let state = pod.view::<PodState>();
        if state.node_name.is_empty() || state.phase.is_finished() {
            return Some(0);
        }
        let seconds = requested.unwrap_or_else(|| pod.to_value()["spec"]["terminationGracePeriodSeconds"].int());
        Some(if seconds < 0 { 1 } else { seconds })
    }

    fn selectable_fields(&self) -> &[&str] {
        &[
            "spec.hostNetwork",
            "spec.nodeName",
            "spec.restartPolicy",
            "spec.schedulerName",
            "spec.serviceAccountName",
            "status.nominatedNodeName",
            "status.phase",
            "status.podIP",
        ]
    }

    fn field(&self, pod: &Object, path: &str) -> Text {
        match path {
            "spec.nodeName" => pod.view::<PodState>().node_name.clone(),
            "status.phase" => pod.view::<PodState>().phase.as_str().into(),
            "spec.hostNetwork" => pod.to_value()["spec"]["hostNetwork"].is_true().to_string().into(),
            _ => path.split('.').fold(&pod.to_value(), |value, member| &value[member]).text().into(),
        }
    }
}
