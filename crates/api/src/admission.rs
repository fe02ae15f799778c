//! Admission: the steps that may change or refuse a write because of other objects. They run in upstream's order.

mod namespace_lifecycle;
mod one_cluster;
mod priority;
mod service_account;
mod taints;

use coracle_model::{Object, Resource};
use serde_json::Value;

use crate::{Api, ApiError, Request, Result};

/// A write in its final form.
#[derive(Clone, Copy)]
pub(crate) enum Attempt<'a> {
    Create(&'a Value),
    Update { object: &'a Value, old: &'a Value },
    Delete(&'a Object),
}

impl Api {
    /// Runs before validation. `old` is absent for a create.
    pub(crate) async fn mutate(&self, request: &Request, object: &mut Value, old: Option<&Value>) -> Result<()> {
        if old.is_none() {
            namespace_lifecycle::require_open_namespace(&self.cache, request, object)?;
        }
        match (request.kind.resource, request.subresource, old) {
            (Resource::PODS, None, None) => {
                service_account::attach(self, request, object).await?;
                priority::resolve(&self.cache, request, object)?;
                taints::tolerate_failing_nodes(object);
            }
            (Resource::PODS, None, Some(old)) => {
                priority::keep(object, old);
                taints::tolerate_failing_nodes(object);
            }
            (Resource::NODES, None, None) => taints::mark_not_ready(object),
            _ => {}
        }
        Ok(())
    }

    /// Runs after validation, and changes nothing.
    pub(crate) async fn admit(&self, request: &Request, attempt: Attempt<'_>) -> Result<()> {
        match (request.kind.resource, attempt) {
            (Resource::CLUSTERS, Attempt::Create(object)) => one_cluster::refuse_another(&self.cache, request, object),
            (Resource::NAMESPACES, Attempt::Delete(namespace)) => {
                namespace_lifecycle::protect_system_namespace(namespace)
            }
            (Resource::PRIORITY_CLASSES, Attempt::Create(object)) => {
                priority::require_one_default(&self.cache, request, object)
            }
            (Resource::PRIORITY_CLASSES, Attempt::Update { object, old })
                if object["globalDefault"] != old["globalDefault"] =>
            {
                priority::require_one_default(&self.cache, request, object)
            }
            (Resource::PRIORITY_CLASSES, Attempt::Delete(class)) => priority::protect_system_class(class),
            _ => Ok(()),
        }
    }
}

/// Refuses `object`, which may not have its name yet.
fn forbid(request: &Request, object: &Value, cause: impl std::fmt::Display) -> ApiError {
    let metadata = &object["metadata"];
    let name = metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or("Unknown");
    ApiError::forbidden(request.kind.resource, name, cause)
}
