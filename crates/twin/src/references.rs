//! Stands in for what a new pod needs, and the snapshot does not show: its namespace, account, classes and data.

use std::collections::{BTreeMap, BTreeSet};

use coracle_model::json::Json;
use coracle_model::views::{Phase, PodState};
use coracle_model::{Key, Resource, Text};
use serde_json::{Value, json};

use crate::draft::Draft;

const RUNTIME_CLASSES: Resource = Resource::new("runtimeclasses.node.k8s.io");
/// Each with the way to the spec of its pods.
const WORKLOADS: [(Resource, &str); 7] = [
    (Resource::DEPLOYMENTS, "/spec/template/spec"),
    (Resource::REPLICA_SETS, "/spec/template/spec"),
    (Resource::REPLICATION_CONTROLLERS, "/spec/template/spec"),
    (Resource::STATEFUL_SETS, "/spec/template/spec"),
    (Resource::DAEMON_SETS, "/spec/template/spec"),
    (Resource::JOBS, "/spec/template/spec"),
    (Resource::CRON_JOBS, "/spec/jobTemplate/spec/template/spec"),
];

/// By key, the manifest that would do.
type Needs = BTreeMap<Key, Value>;

pub fn stand_in(draft: &mut Draft) {
    let (mut needs, mut owners, mut waiting) = (Needs::new(), BTreeSet::new(), Vec::new());
    // Pods come first, as only they tell the value of a priority class.
    for pod in draft.copy.list::<PodState>("") {
        let has_sibling = pod.meta().controller().is_some_and(|owner| !owners.insert(owner.uid.clone()));
        let is_starting = pod.phase == Phase::Pending && !pod.node_name.is_empty();
        if is_starting || !has_sibling {
            let manifest = pod.object.to_value();
            note(&mut needs, &pod.key().namespace, &manifest["spec"]);
            waiting.extend(is_starting.then(|| (pod.key().clone(), manifest)));
        }
    }
    for (resource, path) in WORKLOADS {
        for workload in draft.all(resource) {
            note(&mut needs, workload.namespace(), workload.to_value().pointer(path).unwrap_or(&Value::Null));
        }
    }
    let is_blamed =
        |key: &Key| waiting.iter().any(|(pod, manifest)| pod.namespace == key.namespace && blames(manifest, key));
    for (key, manifest) in needs {
        if draft.is_unseen(&key) && !is_blamed(&key) {
            draft.stand_in(&key, manifest);
        }
    }
    // A pod that waits for its data waits here too, and starts when that comes.
    for (pod, manifest) in waiting {
        let mut needs = Needs::new();
        note_data(&mut needs, &pod.namespace, &manifest["spec"]);
        if needs.iter().any(|(key, need)| lacks(draft, key, need)) {
            draft.restless.insert(pod);
        }
    }
    stand_in_for_namespaces(draft);
}

fn stand_in_for_namespaces(draft: &mut Draft) {
    let mut names = BTreeSet::from_iter(draft.copy.all().map(|object| object.namespace().clone()));
    names.retain(|name| !["", "default", "kube-system", "kube-public", "kube-node-lease"].contains(&name.as_str()));
    for key in names.into_iter().map(|name| Resource::NAMESPACES.key("", name)) {
        if draft.copy.object(&key).is_none() {
            draft.stand_in(&key, json!({"spec": {"finalizers": ["kubernetes"]}}));
        }
    }
}

/// Whether the pod's status says that the object does not exist.
fn blames(pod: &Value, key: &Key) -> bool {
    let words = format!("{} {:?} not found", key.resource.plural().trim_end_matches('s'), key.name);
    let mut containers = ["initContainerStatuses", "containerStatuses"].iter().flat_map(|it| pod["status"][it].items());
    containers.any(|container| container["state"]["waiting"]["message"].text().contains(&words))
}

fn lacks(draft: &Draft, key: &Key, need: &Value) -> bool {
    draft.copy.object(key).map(|object| object.to_value()).is_none_or(|present| {
        need["data"].members().any(|(name, _)| present["data"][name].is_null() && present["binaryData"][name].is_null())
    })
}

fn note(needs: &mut Needs, namespace: &Text, spec: &Value) {
    let named = |field: &str| spec[field].as_str().filter(|name| !name.is_empty());
    if let Some(name) = named("serviceAccountName").filter(|name| *name != "default") {
        needs.entry(Resource::SERVICE_ACCOUNTS.key(namespace.clone(), name)).or_insert_with(|| json!({}));
    }
    if let Some(name) = named("priorityClassName").filter(|name| !name.starts_with("system-")) {
        let class = json!({"value": spec["priority"].int(), "preemptionPolicy": spec["preemptionPolicy"]});
        needs.entry(Resource::PRIORITY_CLASSES.key("", name)).or_insert(class);
    }
    if let Some(name) = named("runtimeClassName") {
        let class = json!({"handler": "simulated", "overhead": spec.get("overhead").map(|it| json!({"podFixed": it}))});
        needs.entry(RUNTIME_CLASSES.key("", name)).or_insert(class);
    }
    note_data(needs, namespace, spec);
}

/// The ConfigMaps and Secrets that a pod cannot start without, each with the keys that it asks for.
fn note_data(needs: &mut Needs, namespace: &Text, spec: &Value) {
    const FIELDS: [(Resource, [&str; 3]); 2] = [
        (Resource::CONFIG_MAPS, ["configMap", "configMapRef", "configMapKeyRef"]),
        (Resource::SECRETS, ["secret", "secretRef", "secretKeyRef"]),
    ];
    let volumes = spec["volumes"].items().iter();
    let volumes = volumes.flat_map(|volume| [volume].into_iter().chain(volume["projected"]["sources"].items()));
    let containers = spec["initContainers"].items().iter().chain(spec["containers"].items());
    let variables = containers
        .flat_map(|it| it["envFrom"].items().iter().chain(it["env"].items().iter().map(|it| &it["valueFrom"])));
    for source in volumes.chain(variables) {
        for (resource, fields) in FIELDS {
            let Some(reference) = fields.iter().find_map(|field| source.get(field)) else { continue };
            let name = reference["name"].as_str().unwrap_or(reference["secretName"].text());
            if reference["optional"].is_true() || ["", "kube-root-ca.crt"].contains(&name) {
                continue;
            }
            let need = needs.entry(resource.key(namespace.clone(), name)).or_insert_with(|| json!({}));
            for key in [reference].into_iter().chain(reference["items"].items()).filter_map(|it| it["key"].as_str()) {
                need.at("data").set(key, "");
            }
        }
    }
}
