//! Makes manifests of the short form in which the cases state their objects.
//!
//! An object is its spec, beside which it may have `metadata` and `status`. A workload's `pod`, `container` and
//! `annotations` are merged into a plain template, which mounts every volume, and it selects `app=NAME`.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use coracle_model::json::Json;
use json_patch::merge;
use serde_json::{Value, json};

const VERSIONS: [(&str, &[&str]); 5] = [
    ("coracle.dev/v1alpha1", &["Cluster", "InstanceGroup"]),
    ("apps/v1", &["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"]),
    ("batch/v1", &["Job"]),
    ("policy/v1", &["PodDisruptionBudget"]),
    ("storage.k8s.io/v1", &["StorageClass", "CSIDriver"]),
];
const WITHOUT_SPEC: [&str; 2] = ["StorageClass", "ConfigMap"];
/// Admission must know of other kinds before it sees these.
const WITH_PODS: [&str; 6] = ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "Pod"];

pub fn list(objects: &BTreeMap<String, Value>) -> Result<Value> {
    let mut items = objects.iter().map(|(title, short)| manifest(title, short.clone())).collect::<Result<Vec<_>>>()?;
    items.sort_by_key(|item| WITH_PODS.contains(&item["kind"].text()));
    Ok(json!({"apiVersion": "v1", "kind": "List", "items": items}))
}

fn manifest(title: &str, mut short: Value) -> Result<Value> {
    let (kind, name) = title.split_once('/').with_context(|| format!("{title} is not Kind/name"))?;
    let version = VERSIONS.iter().find(|(_, kinds)| kinds.contains(&kind)).map_or("v1", |(version, _)| version);
    let own = json!({"metadata": taken(&mut short, "metadata"), "status": short.remove("status")});
    let mut body = match kind {
        "Pod" => template(name, &mut short),
        "Job" => json!({"spec": {"template": template(name, &mut short)}}),
        _ if WITH_PODS.contains(&kind) => {
            json!({"spec": {"selector": {"matchLabels": {"app": name}}, "template": template(name, &mut short)}})
        }
        "PersistentVolumeClaim" => {
            json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}})
        }
        "PersistentVolume" => json!({"spec": {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}}),
        _ => json!({}),
    };
    merge(&mut body, &if WITHOUT_SPEC.contains(&kind) { short } else { json!({"spec": short}) });
    merge(&mut body, &json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}));
    merge(&mut body, &own);
    Ok(body)
}

fn template(name: &str, short: &mut Value) -> Value {
    let mut container = json!({"name": "main", "image": "nginx:1.28"});
    merge(&mut container, &taken(short, "container"));
    let mut spec = json!({"terminationGracePeriodSeconds": 1, "containers": [container]});
    let pod = taken(short, "pod");
    let claimed = short["volumeClaimTemplates"].items().iter().map(|claim| &claim["metadata"]);
    let mount = |volume: &Value| json!({"name": volume["name"], "mountPath": format!("/{}", volume["name"].text())});
    spec["containers"][0]
        .set("volumeMounts", Value::from_iter(pod["volumes"].items().iter().chain(claimed).map(mount)));
    merge(&mut spec, &pod);
    json!({"metadata": {"labels": {"app": name}, "annotations": taken(short, "annotations")}, "spec": spec})
}

fn taken(short: &mut Value, member: &str) -> Value {
    Some(short.remove(member)).filter(Value::is_object).unwrap_or_else(|| json!({}))
}
