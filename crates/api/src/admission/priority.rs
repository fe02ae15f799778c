//! Gives a pod the priority of its class.

use coracle_cache::Cache;
use coracle_model::json::Json;
use coracle_model::views::{Typed, View};
use coracle_model::{Object, Resource, Text};
use serde::Deserialize;
use serde_json::Value;

use super::forbid;
use crate::{ApiError, Request, Result};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PriorityClass {
    value: i64,
    global_default: bool,
    preemption_policy: Option<Text>,
}

impl View for PriorityClass {
    const RESOURCE: Resource = Resource::PRIORITY_CLASSES;
}

fn default_class(cache: &Cache) -> Option<Typed<PriorityClass>> {
    cache.list::<PriorityClass>("").into_iter().filter(|class| class.global_default).min_by_key(|class| class.value)
}

pub fn resolve(cache: &Cache, request: &Request, pod: &mut Value) -> Result<()> {
    let class = match pod["spec"]["priorityClassName"].as_str() {
        None => default_class(cache),
        Some(name) => {
            let missing = || forbid(request, pod, format_args!("no PriorityClass with name {name} was found"));
            Some(cache.get::<PriorityClass>("", name).ok_or_else(missing)?)
        }
    };
    let priority = class.as_ref().map_or(0, |class| class.value);
    let policy = class.as_ref().and_then(|class| class.preemption_policy.as_deref()).unwrap_or("PreemptLowerPriority");
    for (member, noun, computed) in [
        ("priority", "integer value of priority", Value::from(priority)),
        ("preemptionPolicy", "string value of PreemptionPolicy", Value::from(policy)),
    ] {
        if let Some(given) = pod["spec"].get(member).filter(|&given| *given != computed) {
            let [given, computed] = [given, &computed].map(|value| value.to_string().replace('"', ""));
            let cause = format!(
                "the {noun} ({given}) must not be provided in pod spec; priority admission controller computed {computed} from the given PriorityClass name"
            );
            return Err(forbid(request, pod, cause));
        }
        pod.at("spec").set(member, computed);
    }
    pod.at("spec").set("priorityClassName", class.as_ref().map(|class| class.name().as_str()));
    Ok(())
}

/// An update that leaves the priority out keeps it.
pub fn keep(pod: &mut Value, old: &Value) {
    for member in ["priority", "preemptionPolicy"] {
        pod.at("spec").set_absent(member, old["spec"][member].clone());
    }
}

pub fn require_one_default(cache: &Cache, request: &Request, class: &Value) -> Result<()> {
    match default_class(cache) {
        Some(other) if class["globalDefault"].is_true() => {
            let cause =
                format!("PriorityClass {} is already marked as default. Only one default can exist", other.name());
            Err(forbid(request, class, cause))
        }
        _ => Ok(()),
    }
}

pub fn protect_system_class(class: &Object) -> Result<()> {
    if class.name().starts_with("system-") {
        let cause = "this is a system priority class and cannot be deleted";
        return Err(ApiError::forbidden(Resource::PRIORITY_CLASSES, class.name(), cause));
    }
    Ok(())
}
