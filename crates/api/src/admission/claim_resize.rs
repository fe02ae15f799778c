//! A claim grows only if its storage class allows it.

use coracle_cache::Cache;
use coracle_model::Resource;
use coracle_model::json::Json;
use serde_json::Value;

use super::forbid;
use crate::kinds::resource_list::amount;
use crate::kinds::storage::class_of;
use crate::{Request, Result};

/// Validation has refused already to resize a claim that is not bound.
pub fn require_expandable_class(cache: &Cache, request: &Request, claim: &Value, old: &Value) -> Result<()> {
    let size = |claim: &Value| amount(&claim["spec"]["resources"]["requests"]["storage"]);
    if size(claim) <= size(old) {
        return Ok(());
    }
    let name = class_of(claim).filter(|&name| Some(name) == class_of(old));
    let class = name.and_then(|name| cache.object(&Resource::STORAGE_CLASSES.key("", name)));
    if class.is_some_and(|class| class.to_value()["allowVolumeExpansion"].is_true()) {
        return Ok(());
    }
    let cause = "only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize";
    Err(forbid(request, claim, cause))
}
