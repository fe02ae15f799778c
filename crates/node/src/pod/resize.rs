//! Resizing a pod in place: whether its node has the room, and what the pod holds until it has.

use std::fmt;

use coracle_model::Object;
use coracle_model::json::Json;
use coracle_scheduler::{Pod, Resources, Shortage};
use serde_json::json;

use super::{Container, ContainerStatus, Workload, conditions};
use crate::Agent;
use crate::admission::Rejection;
use crate::host::Host;

/// Why a pod keeps the resources that it has. It displays as the message of `PodResizePending`.
pub struct Postponement(Shortage);

impl Postponement {
    pub fn reason(&self) -> &'static str {
        if self.is_for_good() { "Infeasible" } else { "Deferred" }
    }

    fn is_for_good(&self) -> bool {
        self.0.requested > self.0.allocatable
    }
}

impl fmt::Display for Postponement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shortage { resource, requested, allocatable, .. } = &self.0;
        if self.is_for_good() {
            write!(f, "Node didn't have enough capacity: {resource}, requested: {requested}, capacity: {allocatable}")
        } else {
            Rejection::OutOf(self.0.clone()).fmt(f)
        }
    }
}

/// Gives an admitted pod what its spec asks for now, if that fits.
pub fn allocate(agent: &Agent, host: &Host, object: &Object, pod: &Workload) -> Option<Postponement> {
    // A deletion too starts a new generation.
    let has_new_spec = object.meta.generation > pod.status.observed_generation.max(1) && !object.meta.is_terminating();
    if !has_new_spec && !is_pending(pod) {
        return None;
    }
    let (wanted, mut residents) = (Pod::from_object(object), host.residents.lock());
    match residents.resize(&object.meta.uid, &wanted, &Resources::from(&host.allocatable)) {
        Ok(has_changed) => {
            if has_changed {
                residents.wake_cramped(&agent.pods);
            }
            None
        }
        Err(shortage) => {
            residents.cramped.insert(object.key.clone());
            Some(Postponement(shortage))
        }
    }
}

fn is_pending(pod: &Workload) -> bool {
    pod.status.conditions.iter().any(|condition| condition.r#type == conditions::RESIZE_PENDING)
}

/// The pod with the requests that it was granted, which may not be those of its spec.
pub fn as_allocated(object: &Object, pod: &Workload) -> Pod {
    // The kubelet of a twin's original may have been too old to say.
    let says = |status: &&ContainerStatus| status.resources.is_some() || !status.allocated_resources.is_empty();
    let allocated = |name: &str| pod.status.of(name).filter(says).map(|status| &status.allocated_resources);
    if pod.containers().all(|(_, it)| allocated(&it.name).is_none_or(|granted| *granted == it.resources.requests)) {
        return Pod::from_object(object);
    }
    let mut manifest = object.to_value();
    for list in ["initContainers", "containers"] {
        for container in manifest.at("spec").items_at(list) {
            if let Some(requests) = allocated(container["name"].text()) {
                container.set("resources", json!({"requests": requests}));
            }
        }
    }
    Pod::from_template(object.namespace(), object.name(), &manifest).unwrap_or_else(|_| Pod::from_object(object))
}

pub fn completion_message(pod: &Workload) -> String {
    let describe = |container: &Container| {
        let mut resources = json!({});
        for (side, amounts) in [("limits", &container.resources.limits), ("requests", &container.resources.requests)] {
            resources.set(side, (!amounts.is_empty()).then(|| json!(amounts)));
        }
        json!({"name": container.name, "resources": resources})
    };
    let mut summary = json!({});
    pod.containers().for_each(|(kind, container)| summary.push_to(kind.list(), describe(container)));
    summary.remove("ephemeralContainers");
    format!("Pod resize completed: {summary}")
}
