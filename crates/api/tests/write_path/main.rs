//! The write path from end to end, on the memory store.
#![expect(clippy::unwrap_used, reason = "a failure should fail the test")]

mod admission;
mod deletion;
mod options;
mod policies;
mod quotas;
mod reads;
mod services;
mod updates;
mod webhooks;

use std::sync::Arc;

use coracle_api::{Api, Client, Outside, Result, bootstrap};
use coracle_model::{Object, World, yaml};
use coracle_store::Store;
use serde_json::Value;

async fn start(outside: Outside) -> Client {
    let world = World::simulated(1);
    let client = Client::new(Api::new(&world, Store::in_memory(&world), outside), "test");
    bootstrap::ensure(&client).await.unwrap();
    create(&client, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}").await.unwrap();
    client
}

fn parse(manifest: &str) -> Value {
    yaml::parse(manifest.as_bytes()).unwrap()
}

async fn create(client: &Client, manifest: &str) -> Result<Arc<Object>> {
    client.create(parse(manifest)).await
}

async fn config_map(client: &Client, metadata: &str) -> Result<Arc<Object>> {
    create(client, &format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{{metadata}}}}}")).await
}

async fn pod(client: &Client, name: &str, node: &str) -> Arc<Object> {
    let spec = format!("{{nodeName: '{node}', containers: [{{name: web, image: web}}]}}");
    let manifest =
        format!("{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, labels: {{app: web}}}}, spec: {spec}}}");
    create(client, &manifest).await.unwrap()
}
