//! Brings other versions of a kind to the one that checks read, and takes the values out of Secrets.

use coracle_model::Resource;
use coracle_model::json::Json;
use serde_json::{Map, Value, json};

use super::Item;
use crate::Kind;

const EVENTS_GROUP: &str = "events.k8s.io";
/// As `events.k8s.io` names a field, and as the core group does.
const EVENT_FIELDS: [(&str, &str); 7] = [
    ("regarding", "involvedObject"),
    ("note", "message"),
    ("reportingController", "reportingComponent"),
    ("deprecatedSource", "source"),
    ("deprecatedCount", "count"),
    ("deprecatedFirstTimestamp", "firstTimestamp"),
    ("deprecatedLastTimestamp", "lastTimestamp"),
];

/// The group under which a snapshot keeps a kind that has been served in two.
pub fn current_group<'a>(group: &'a str, kind: &str) -> &'a str {
    match (group, kind) {
        (EVENTS_GROUP, "Event") => "",
        ("extensions", "Deployment" | "DaemonSet" | "ReplicaSet") => "apps",
        ("extensions", "Ingress" | "NetworkPolicy") => "networking.k8s.io",
        _ => group,
    }
}

/// The whole object, with its kind and version.
pub fn body(item: &Item, kind: &Kind) -> serde_json::Result<Vec<u8>> {
    let (api_version, change): (&str, fn(&mut Value)) = match kind.resource {
        Resource::SECRETS => ("v1", keep_only_key_names),
        Resource::EVENTS if item.group() == EVENTS_GROUP => ("v1", to_core_event),
        Resource::DISRUPTION_BUDGETS if item.api_version == "policy/v1beta1" => (&item.api_version, to_current_budget),
        _ => return Ok(with_type(kind, &item.api_version, &item.json)),
    };
    let mut object = serde_json::from_slice(&item.json)?;
    change(&mut object);
    Ok(with_type(kind, api_version, &serde_json::to_vec(&object)?))
}

fn with_type(kind: &Kind, api_version: &str, json: &[u8]) -> Vec<u8> {
    let members = json.get(1..).unwrap_or_default();
    let comma = if members == b"}" { "" } else { "," };
    [format!(r#"{{"kind":{},"apiVersion":{}{comma}"#, json!(kind.name), json!(api_version)).as_bytes(), members]
        .concat()
}

/// Other annotations than Helm's go too, as several tools keep a copy of the whole object in one.
fn keep_only_key_names(secret: &mut Value) {
    const HELM_OWNERSHIP: [&str; 2] = ["meta.helm.sh/release-name", "meta.helm.sh/release-namespace"];
    let keys = secret["data"].members().chain(secret["stringData"].members());
    let data: Map<_, _> = keys.map(|(key, _)| (key.clone(), json!(""))).collect();
    let mut kept = json!({"metadata": secret.remove("metadata"), "data": data});
    let annotations = kept.at("metadata").remove("annotations");
    for name in HELM_OWNERSHIP.into_iter().filter(|name| annotations[name].is_string()) {
        kept.at("metadata").at("annotations").set(name, annotations[name].clone());
    }
    kept.set("type", secret["type"].as_str());
    *secret = kept;
}

fn to_core_event(event: &mut Value) {
    for (name, core_name) in EVENT_FIELDS {
        let value = event.remove(name);
        event.set(core_name, value);
    }
}

/// An empty selector matched no pod then, and matches all now.
fn to_current_budget(budget: &mut Value) {
    if budget["spec"]["selector"].members().all(|(_, terms)| terms.is_zero()) {
        budget.at("spec").remove("selector");
    }
}
