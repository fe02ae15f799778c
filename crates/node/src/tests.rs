//! The agent against a bare API, in virtual time.

mod access;
mod annotations;
mod faults;
mod nodes;
mod pods;
mod pressure;
mod reboots;
mod references;
mod resizes;
mod restarts;

use std::ops::Deref;
use std::sync::Arc;

use coracle_api::kind::Subresource;
use coracle_model::fleet::InstanceSpec;
use coracle_model::json::Json;
use coracle_model::{Object, Resource};
use coracle_reconcile::rig::Rig;
use serde_json::{Value, json};

use crate::{Agent, Runtime, Simulated};

/// A t3.medium named `one`.
struct Site {
    rig: Rig,
    agent: Arc<Agent>,
    runtime: Arc<dyn Runtime>,
    spec: InstanceSpec,
}

impl Deref for Site {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Site {
    async fn new() -> Self {
        Self::with(Simulated::default(), json!({})).await
    }

    async fn with(runtime: impl Runtime, mut machine: Value) -> Self {
        machine.set("machineType", "t3.medium");
        let spec =
            json!({"instanceGroup": "workers", "zone": "us-east-2a", "providerID": "test:///one", "machine": machine});
        let rig = Rig::new(1).await;
        let site = Self {
            agent: Agent::start(&rig, crate::Equipment::default()),
            runtime: Arc::new(runtime),
            rig,
            spec: serde_json::from_value(spec).unwrap(),
        };
        site.join().await;
        site
    }

    async fn join(&self) {
        self.agent.join(&"one".into(), &self.spec, &self.runtime).await.unwrap();
        self.world.settle().await;
    }

    /// Hands the node to a new agent, as after a restart of the process.
    async fn restart(&mut self) {
        self.agent.leave("one");
        self.agent = Agent::start(&self.rig, crate::Equipment::default());
        self.join().await;
    }

    /// A pod on the node, with one container `web` unless `spec` has others.
    async fn run(&self, name: &str, spec: Value) -> Arc<Object> {
        self.run_as(name, &[], spec).await
    }

    /// [`Self::run`] with annotations, whose keys lack their prefix.
    async fn run_as(&self, name: &str, settings: &[(&str, &str)], mut spec: Value) -> Arc<Object> {
        let mut metadata = json!({"name": name});
        settings.iter().for_each(|(key, value)| metadata.at("annotations").set(&format!("coracle.dev/{key}"), *value));
        spec.set_default("nodeName", "one");
        spec.set_default("containers", json!([{"name": "web", "image": "nginx"}]));
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        self.create(&pod.to_string()).await
    }

    fn status(&self, pod: &str) -> Value {
        self.object(Resource::PODS, pod).to_value().remove("status")
    }

    /// The status of the pod's first main container.
    fn container(&self, pod: &str) -> Value {
        self.status(pod)["containerStatuses"][0].clone()
    }

    async fn annotate(&self, pod: &Object, key: &str, value: &str) {
        let key = format!("coracle.dev/{key}");
        self.edit(pod, None, |pod| pod.at("metadata").at("annotations").set(&key, value)).await;
    }

    async fn edit(&self, object: &Object, part: Option<Subresource>, edit: impl Fn(&mut Value) + Sync) {
        self.client.edit_subresource(object, part, edit).await.unwrap();
        self.world.settle().await;
    }

    fn node(&self) -> Arc<Object> {
        self.object(Resource::NODES, "one")
    }

    fn reasons(&self, object: &Object) -> Vec<String> {
        self.events(object).iter().map(|event| event.split_once(':').unwrap().0.to_owned()).collect()
    }

    /// Every state that a pod has from now on.
    fn record_pods(&self) -> impl FnMut() -> Vec<Value> + use<> {
        let mut changes = self.cache.subscribe(&[Resource::PODS]);
        while changes.try_recv().is_ok() {}
        move || std::iter::from_fn(|| changes.try_recv().ok()).map(|change| change.object.to_value()).collect()
    }
}

/// Each as `Type=Status`, and its reason if it has one.
fn conditions(status: &Value) -> Vec<String> {
    let describe = |it: &Value| format!("{}={} {}", it["type"].text(), it["status"].text(), it["reason"].text());
    status["conditions"].items().iter().map(|condition| describe(condition).trim().to_owned()).collect()
}

/// A pod's spec whose container `web` has these members too.
fn with_container(mut members: Value) -> Value {
    members.set("name", "web");
    members.set_default("image", "nginx");
    json!({"containers": [members]})
}

fn requesting(cpu: &str) -> Value {
    json!({"containers": [{"name": "web", "image": "nginx", "resources": {"requests": {"cpu": cpu}}}]})
}
