//! Gives a pod the overhead, the node selector and the tolerations of its runtime class.

use coracle_cache::Cache;
use coracle_model::Resource;
use coracle_model::json::Json;
use serde_json::Value;

use super::forbid;
use crate::kinds::resource_list::{amount, amounts};
use crate::{Request, Result};

const OVERHEAD_DIFFERS: &str = "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead";

pub fn apply(cache: &Cache, request: &Request, pod: &mut Value) -> Result<()> {
    let class = class_of(cache, request, pod)?;
    if let Some(overhead) = class.get("overhead") {
        if !pod["spec"]["overhead"].is_zero() && !has_overhead(pod, overhead) {
            return Err(forbid(request, pod, OVERHEAD_DIFFERS));
        }
        pod.at("spec").set("overhead", overhead["podFixed"].clone());
    }
    let Some(scheduling) = class.get("scheduling") else { return Ok(()) };
    for (key, value) in scheduling["nodeSelector"].members() {
        if let Some(own) = pod["spec"]["nodeSelector"].get(key).filter(|&own| own != value) {
            let (value, own) = (value.text(), own.text());
            let cause = format!(
                "conflict: runtimeClass.scheduling.nodeSelector[{key}] = {value}; pod.spec.nodeSelector[{key}] = {own}"
            );
            return Err(forbid(request, pod, cause));
        }
        pod.at("spec").at("nodeSelector").set(key, value.clone());
    }
    let mut broadest: Vec<Value> = Vec::new();
    for toleration in pod["spec"]["tolerations"].items().iter().chain(scheduling["tolerations"].items()) {
        if !broadest.iter().any(|kept| covers(kept, toleration)) {
            broadest.retain(|kept| !covers(toleration, kept));
            broadest.push(toleration.clone());
        }
    }
    pod.at("spec").set("tolerations", Some(broadest).filter(|list| !list.is_empty()));
    Ok(())
}

pub fn require_its_overhead(cache: &Cache, request: &Request, pod: &Value) -> Result<()> {
    match class_of(cache, request, pod)?.get("overhead") {
        Some(overhead) if !has_overhead(pod, overhead) => Err(forbid(request, pod, OVERHEAD_DIFFERS)),
        None if !pod["spec"]["overhead"].is_zero() => {
            let cause = "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead";
            Err(forbid(request, pod, cause))
        }
        _ => Ok(()),
    }
}

/// Null for a pod that names none.
fn class_of(cache: &Cache, request: &Request, pod: &Value) -> Result<Value> {
    let Some(name) = pod["spec"]["runtimeClassName"].as_str() else { return Ok(Value::Null) };
    let class = cache.object(&Resource::new("runtimeclasses.node.k8s.io").key("", name));
    let missing = || forbid(request, pod, format_args!("pod rejected: RuntimeClass {name:?} not found"));
    Ok(class.ok_or_else(missing)?.to_value())
}

fn has_overhead(pod: &Value, overhead: &Value) -> bool {
    let (own, fixed) = (&pod["spec"]["overhead"], &overhead["podFixed"]);
    own.members().count() == fixed.members().count()
        && amounts(fixed).all(|(name, fixed)| own.get(name).map(amount) == Some(fixed))
}

/// Whether `broad` tolerates all that `narrow` does, for at least as long.
fn covers(broad: &Value, narrow: &Value) -> bool {
    let same = |member: &str| broad[member].text() == narrow[member].text();
    let seconds = |toleration: &Value| toleration["tolerationSeconds"].as_i64().unwrap_or(i64::MAX);
    let covers_taints = match broad["operator"].text() {
        "Exists" => same("key") || broad["key"].is_zero(),
        _ => same("key") && same("value") && narrow["operator"] == "Equal",
    };
    broad == narrow
        || covers_taints && (same("effect") || broad["effect"].is_zero()) && seconds(broad) >= seconds(narrow)
}
