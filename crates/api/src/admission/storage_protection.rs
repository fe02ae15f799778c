//! Gives claims, volumes and attribute classes the finalizer that keeps them while they are in use.

use coracle_model::Resource;
use coracle_model::json::Json;
use serde_json::Value;

/// The finalizer that protects objects of `resource`, if they have one.
pub fn protection_finalizer(resource: Resource) -> Option<&'static str> {
    match resource {
        Resource::PERSISTENT_VOLUME_CLAIMS => Some("kubernetes.io/pvc-protection"),
        Resource::PERSISTENT_VOLUMES => Some("kubernetes.io/pv-protection"),
        Resource::VOLUME_ATTRIBUTES_CLASSES => Some("kubernetes.io/vac-protection"),
        _ => None,
    }
}

pub fn protect(resource: Resource, object: &mut Value) {
    let is_missing = |finalizer: &&str| !object["metadata"]["finalizers"].items().iter().any(|it| it == finalizer);
    if let Some(finalizer) = protection_finalizer(resource).filter(is_missing) {
        object.at("metadata").push_to("finalizers", finalizer);
    }
}
