//! The whole fleet against a bare API, in virtual time.

mod autoscaling;
mod drains;
mod groups;

use std::sync::Arc;

use coracle_model::fleet::InstanceGroup;
use coracle_model::json::Json;
use coracle_model::views::{NodeState, Typed};
use coracle_model::{Object, Resource, Text};
use coracle_reconcile::rig::Rig;
use futures_util::{FutureExt, future};
use serde_json::{Value, json};

fn start(rig: &Rig) {
    crate::start(rig, future::err("this machine has no containers".into()).boxed().shared(), Default::default());
}

/// A running fleet with the group `workers`.
async fn fleet(spec: &str) -> Rig {
    let rig = Rig::new(1).await;
    start(&rig);
    rig.create(&format!(
        "{{apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {{name: workers}}, spec: {spec}}}"
    ))
    .await;
    rig
}

fn workers(rig: &Rig) -> Typed<InstanceGroup> {
    rig.cache.get("", "workers").unwrap()
}

async fn change_workers(rig: &Rig, field: &str, value: Value) {
    rig.client.edit(&workers(rig).object, |group| group.at("spec").set(field, value.clone())).await.unwrap();
    rig.world.settle().await;
}

fn nodes(rig: &Rig) -> Vec<Typed<NodeState>> {
    rig.cache.list("")
}

/// Sorted.
fn node_labels(rig: &Rig, key: &str) -> Vec<Text> {
    let mut values: Vec<_> = nodes(rig).iter().filter_map(|node| node.meta().labels.get(key).cloned()).collect();
    values.sort();
    values
}

async fn create_pod(rig: &Rig, name: &str, cpu: &str, node: &str) -> Arc<Object> {
    let spec = json!({"nodeName": node, "containers": [{"name": "web", "image": "nginx", "resources": {"requests": {"cpu": cpu}}}]});
    rig.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}).to_string()).await
}

/// As the node lifecycle controller would.
fn shed_not_ready_taint(node: &mut Value) {
    let mut taints = node["spec"]["taints"].items().to_vec();
    taints.retain(|taint| taint["key"] != coracle_model::views::Taint::NOT_READY);
    node.at("spec").set("taints", taints);
}
