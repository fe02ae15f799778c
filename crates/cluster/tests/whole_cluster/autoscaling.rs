//! Groups that grow, shrink and roll under real workloads, with the default timers.

mod drains;
mod histories;
mod scale_down;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use coracle_cluster::{Cluster, Manifest, Settings};
use coracle_model::fleet::{Instance, InstanceGroup};
use coracle_model::json::Json;
use coracle_model::views::{NodeState, PodState, Typed};
use coracle_model::{Key, Resource, Text};
use serde_json::{Value, json};

use crate::MINUTE;

fn group(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "coracle.dev/v1alpha1", "kind": "InstanceGroup", "metadata": {"name": name}, "spec": spec})
}

/// Its pods take twenty seconds to become ready.
fn deployment(namespace: &str, name: &str, replicas: usize, cpu: &str) -> Value {
    let probe = json!({"tcpSocket": {"port": 80}, "initialDelaySeconds": 20});
    let container =
        json!({"name": "main", "image": "nginx", "resources": {"requests": {"cpu": cpu}}, "readinessProbe": probe});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": namespace},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template},
    })
}

fn budget(namespace: &str, name: &str, max_unavailable: usize) -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name, "namespace": namespace},
        "spec": {"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": name}}},
    })
}

/// A cluster with these objects, a minute after its start.
async fn start(seed: u64, objects: &[Value]) -> Cluster {
    let text = Vec::from_iter(objects.iter().map(Value::to_string)).join("\n---\n");
    let settings = Settings { manifests: Manifest::parse("test.yaml", &text).unwrap(), ..Settings::default() };
    let cluster = Cluster::simulated(seed, &settings).await.unwrap();
    cluster.world().advance(MINUTE).await;
    cluster
}

async fn set_spec(cluster: &Cluster, key: Key, field: &str, value: Value) {
    let object = cluster.api().cache().object(&key).unwrap();
    cluster.client.edit(&object, |object| object.at("spec").set(field, value.clone())).await.unwrap();
}

async fn change_workers(cluster: &Cluster, field: &str, value: Value) {
    set_spec(cluster, Resource::INSTANCE_GROUPS.key("", "workers"), field, value).await;
}

fn workers(cluster: &Cluster) -> Typed<InstanceGroup> {
    cluster.api().cache().get("", "workers").unwrap()
}

fn nodes(cluster: &Cluster) -> Vec<Typed<NodeState>> {
    cluster.api().cache().list("")
}

/// The keys of all the nodes' taints, sorted. A cordon has one too.
fn taints(cluster: &Cluster) -> Vec<Text> {
    let mut keys: Vec<_> = nodes(cluster).iter().flat_map(|node| node.spec.taints.clone()).map(|it| it.key).collect();
    keys.sort();
    keys
}

/// What each Instance says of why it is kept, as `Reason: message`, sorted.
fn reasons(cluster: &Cluster) -> Vec<String> {
    let statuses = cluster.api().cache().list::<Instance>("").into_iter().filter_map(|it| it.status.scale_down.clone());
    let mut reasons: Vec<_> = statuses.map(|status| format!("{}: {}", status.reason, status.message)).collect();
    reasons.sort();
    reasons
}

fn ready_pods(cluster: &Cluster, app: &str) -> usize {
    let pods = cluster.api().cache().list::<PodState>("");
    pods.iter().filter(|pod| is_serving(pod, app)).count()
}

fn is_serving(pod: &Typed<PodState>, app: &str) -> bool {
    pod.ready && pod.is_active() && pod.meta().labels.get("app").is_some_and(|label| label == app)
}

/// Follows the fewest ready pods that an app has had at any revision from now on.
fn watch_availability(cluster: &Cluster, app: &'static str) -> Arc<AtomicUsize> {
    let (fewest, start) = (Arc::new(AtomicUsize::new(ready_pods(cluster, app))), cluster.api().revision());
    let (seen, mut pods) = (fewest.clone(), BTreeMap::new());
    cluster.api().cache().listen(&[Resource::PODS], move |_, change| {
        pods.insert(change.object.key.clone(), !change.deleted && is_serving(&Typed::new(change.object.clone()), app));
        if change.object.revision > start {
            seen.fetch_min(pods.values().filter(|is_serving| **is_serving).count(), Ordering::Relaxed);
        }
    });
    fewest
}
