//! The agent against a bare API, in virtual time.

mod nodes;
mod pods;
mod restarts;

use std::ops::Deref;
use std::sync::Arc;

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
        let site = Self { agent: Agent::start(&rig, runtime), rig, spec: serde_json::from_value(spec).unwrap() };
        site.join().await;
        site
    }

    async fn join(&self) {
        self.agent.join(&"one".into(), &self.spec).await.unwrap();
        self.world.settle().await;
    }

    /// Hands the node to a new agent, as after a restart of the process.
    async fn restart(&mut self) {
        self.agent.leave("one");
        self.agent = Agent::start(&self.rig, Simulated::default());
        self.join().await;
    }

    /// A pod on the node, with one container `web` unless `spec` has others.
    async fn run(&self, name: &str, mut spec: Value) -> Arc<Object> {
        spec.set_default("nodeName", "one");
        spec.set_default("containers", json!([{"name": "web", "image": "nginx"}]));
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        self.create(&pod.to_string()).await
    }

    fn status(&self, pod: &str) -> Value {
        self.object(Resource::PODS, pod).to_value().remove("status")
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

fn requesting(cpu: &str) -> Value {
    json!({"containers": [{"name": "web", "image": "nginx", "resources": {"requests": {"cpu": cpu}}}]})
}
