//! Nothing is created in a namespace that is missing or on its way out, and the system's namespaces stay.

use coracle_cache::Cache;
use coracle_model::{Object, Resource};
use serde_json::Value;

use super::forbid;
use crate::{ApiError, Request, Result};

pub fn require_open_namespace(cache: &Cache, request: &Request, object: &Value) -> Result<()> {
    if !request.kind.namespaced {
        return Ok(());
    }
    let name = &request.key.namespace;
    let key = Resource::NAMESPACES.key("", name.clone());
    if cache.object(&key).ok_or_else(|| ApiError::not_found(&key))?.meta.is_terminating() {
        let cause = format!("unable to create new content in namespace {name} because it is being terminated");
        let detail = format!("namespace {name} is being terminated");
        return Err(forbid(request, object, cause).with_cause("NamespaceTerminating", &detail, "metadata.namespace"));
    }
    Ok(())
}

pub fn protect_system_namespace(namespace: &Object) -> Result<()> {
    match namespace.name().as_str() {
        name @ ("default" | "kube-system" | "kube-public") => {
            Err(ApiError::forbidden(Resource::NAMESPACES, name, "this namespace may not be deleted"))
        }
        _ => Ok(()),
    }
}
