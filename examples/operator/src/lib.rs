//! An operator that runs a Deployment for each Website, and reports how many of its pods are ready.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{Patch, PatchParams};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::watcher::Config;
use kube::{Api, Client, CustomResource, Resource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Website", namespaced, status = "WebsiteStatus")]
pub struct WebsiteSpec {
    pub image: String,
    pub replicas: i32,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct WebsiteStatus {
    pub ready: i32,
}

pub async fn run(client: Client) {
    Controller::new(Api::<Website>::all(client.clone()), Config::default())
        .owns(Api::<Deployment>::all(client.clone()), Config::default())
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(1)), Arc::new(client))
        .for_each(async |_| {})
        .await;
}

async fn reconcile(site: Arc<Website>, client: Arc<Client>) -> kube::Result<Action> {
    let (name, namespace) = (site.name_any(), site.namespace().unwrap_or_default());
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "ownerReferences": [site.controller_owner_ref(&())]},
        "spec": {
            "replicas": site.spec.replicas,
            "selector": {"matchLabels": {"website": name}},
            "template": {
                "metadata": {"labels": {"website": name}},
                "spec": {"containers": [{"name": "web", "image": site.spec.image}]},
            },
        },
    });
    let deployments = Api::<Deployment>::namespaced(Client::clone(&client), &namespace);
    let deployment = deployments.patch(&name, &PatchParams::apply("websites"), &Patch::Apply(deployment)).await?;

    let ready = deployment.status.and_then(|status| status.ready_replicas).unwrap_or(0);
    let status = Patch::Merge(json!({"status": {"ready": ready}}));
    let sites = Api::<Website>::namespaced(Client::clone(&client), &namespace);
    sites.patch_status(&name, &PatchParams::default(), &status).await?;
    Ok(Action::await_change())
}
