//! For tests: the controllers on a simulated API, with the test playing scheduler and kubelet.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::kind::Subresource;
use coracle_api::{DeleteOptions, Mutation, Patch, Propagation};
use coracle_model::json::Json;
use coracle_model::{Object, Text, conditions, time};
use coracle_reconcile::rig::Rig;
use serde_json::{Value, json};

use crate::pods::Pod;

/// Each call that writes returns when the world has settled.
pub struct Trial(Rig);

impl Deref for Trial {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.0
    }
}

/// A workload named `web` whose pods have the label `app: web`. `spec` is more members of its spec.
pub fn workload(kind: &str, spec: &str) -> String {
    let template = "{metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: 'web:1'}]}}";
    let spec = format!("{{selector: {{matchLabels: {{app: web}}}}, template: {template}, {spec}}}");
    format!("{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: web}}, spec: {spec}}}")
}

/// A disruption budget for the pods of [`workload`].
pub fn budget(spec: &str) -> String {
    let spec = format!("{{selector: {{matchLabels: {{app: web}}}}, {spec}}}");
    format!("{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: web}}, spec: {spec}}}")
}

/// The patch that gives a [`workload`] another image.
pub fn image(name: &str) -> Value {
    json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": name}]}}}})
}

impl Trial {
    pub async fn new() -> Self {
        Self::seeded(1).await
    }

    pub async fn seeded(seed: u64) -> Self {
        let rig = Rig::new(seed).await;
        crate::start(&rig, None);
        rig.world.settle().await;
        Self(rig)
    }

    pub async fn create_pod(&self, metadata: &str, spec: &str) -> Arc<Object> {
        let spec = format!("{{containers: [{{name: main, image: web}}], {spec}}}");
        self.create(&format!("{{apiVersion: v1, kind: Pod, metadata: {{{metadata}}}, spec: {spec}}}")).await
    }

    /// A node that is Ready.
    pub async fn create_node(&self, name: &str) -> Arc<Object> {
        let status = "{conditions: [{type: Ready, status: 'True'}]}";
        self.create(&format!("{{apiVersion: v1, kind: Node, metadata: {{name: {name}}}, status: {status}}}")).await
    }

    /// A node that stays Ready as time passes.
    pub async fn create_live_node(&self, name: &str) {
        let (node, client, world) = (self.create_node(name).await, self.client.clone(), self.world.clone());
        self.world.spawn(async move {
            loop {
                world.sleep(Duration::from_secs(40)).await;
                let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": time::format(world.now())});
                client.edit_status(&node, |node| node.set("status", json!({"conditions": [ready]}))).await.unwrap();
            }
        });
    }

    pub fn exists(&self, object: &Object) -> bool {
        self.cache.object(&object.key).is_some()
    }

    pub fn current(&self, object: &Object) -> Arc<Object> {
        self.cache.object(&object.key).unwrap()
    }

    pub fn status(&self, object: &Object) -> Value {
        self.current(object).to_value().remove("status")
    }

    pub fn pods(&self) -> Vec<Pod> {
        self.cache.list("")
    }

    pub fn pod_names(&self) -> Vec<Text> {
        self.pods().iter().map(|pod| pod.name().clone()).collect()
    }

    /// Applies a merge patch.
    pub async fn edit(&self, object: &Object, patch: Value) {
        self.patch(object, None, patch).await;
    }

    pub async fn edit_status(&self, object: &Object, status: Value) {
        self.patch(object, Some(Subresource::Status), json!({"status": status})).await;
    }

    async fn patch(&self, object: &Object, subresource: Option<Subresource>, patch: Value) {
        let request = self.client.request(&object.key).unwrap().with_subresource(subresource);
        self.client.api().update(&request, Mutation::Patch(Patch::Merge(patch))).await.unwrap();
        self.world.settle().await;
    }

    pub async fn delete(&self, object: &Object) {
        self.delete_by(object, Propagation::Background).await;
    }

    pub async fn delete_by(&self, object: &Object, policy: Propagation) {
        self.delete_with(object, DeleteOptions { propagation_policy: Some(policy), ..DeleteOptions::default() }).await;
    }

    /// Deletes a pod at once, as its kubelet does when it has stopped.
    pub async fn remove(&self, pod: &Object) {
        self.delete_with(pod, DeleteOptions { grace_period_seconds: Some(0), ..DeleteOptions::default() }).await;
    }

    async fn delete_with(&self, object: &Object, options: DeleteOptions) {
        self.client.delete_with(object, options).await.unwrap();
        self.world.settle().await;
    }

    /// Starts and stops pods until every one is ready.
    pub async fn run_pods(&self) {
        while let Some(pod) = self.pods().into_iter().find(|pod| !pod.ready || pod.meta().is_terminating()) {
            self.run_pod(&pod).await;
        }
    }

    /// Removes a terminating pod. Binds any other, and makes it ready.
    pub async fn run_pod(&self, pod: &Pod) {
        if pod.meta().is_terminating() {
            return self.remove(&pod.object).await;
        }
        if pod.node_name.is_empty() {
            let placement = coracle_scheduler::Pod::from_object(&pod.object);
            let named = placement.node_affinity.named_nodes().and_then(|mut names| names.pop_first());
            self.client.bind(&pod.object, named.map_or("a", Text::as_str)).await.unwrap();
        }
        self.set_ready(pod, true).await;
    }

    pub async fn set_ready(&self, pod: &Pod, ready: bool) {
        let report = |pod: &mut Value| {
            pod.at("status").set("phase", "Running");
            let condition = json!({"type": "Ready", "status": if ready { "True" } else { "False" }});
            conditions::set(pod.at("status"), condition, self.world.now());
        };
        self.client.edit_status(&pod.object, report).await.unwrap();
        self.world.settle().await;
    }
}
