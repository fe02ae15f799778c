//! The objects that an API server makes for itself.

use coracle_model::json::Json;
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use crate::{Client, Reason, Result, bootstrap_policy};

/// Creates those that are missing.
pub async fn ensure(client: &Client) -> Result<()> {
    let namespaces = ["default", "kube-node-lease", "kube-public", "kube-system"]
        .map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    create_missing(client, namespaces).await?;

    let classes = [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)].map(|(name, value)| {
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value})
    });
    let addresses = client.api().options().service_range;
    let service = json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": "kubernetes", "namespace": "default", "labels": {"component": "apiserver", "provider": "kubernetes"}},
        "spec": {
            "clusterIP": addresses.hosts().next(),
            "ports": [{"name": "https", "port": 443, "targetPort": 6443}],
        },
    });
    let range = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "ServiceCIDR", "metadata": {"name": "kubernetes"},
        "spec": {"cidrs": [addresses.to_string()]},
    });
    let objects = bootstrap_policy::objects().into_iter().chain(classes).chain([service, range]).chain(own_endpoints());
    create_missing(client, objects).await
}

/// What stands behind the `kubernetes` Service. An endpoint may not be on loopback, so this one leads nowhere.
fn own_endpoints() -> [Value; 2] {
    const DOCUMENTATION_ADDRESS: &str = "192.0.2.1";
    let ports = json!([{"name": "https", "port": 6443}]);
    let endpoints = json!({
        "apiVersion": "v1", "kind": "Endpoints",
        "metadata": {"name": "kubernetes", "labels": {"endpointslice.kubernetes.io/skip-mirror": "true"}},
        "subsets": [{"addresses": [{"ip": DOCUMENTATION_ADDRESS}], "ports": ports}],
    });
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4", "ports": ports,
        "metadata": {"name": "kubernetes", "labels": {"kubernetes.io/service-name": "kubernetes"}},
        "endpoints": [{"addresses": [DOCUMENTATION_ADDRESS], "conditions": {"ready": true}}],
    });
    [endpoints, slice]
}

/// Creates, in one commit, the manifests whose names are not taken.
pub async fn create_missing(client: &Client, manifests: impl IntoIterator<Item = Value>) -> Result<()> {
    let create = |manifest: Value| async move {
        let request = client.request_for(&manifest)?;
        let key = request.kind.resource.key(request.key.namespace.clone(), manifest["metadata"]["name"].text());
        if client.api().cache().object(&key).is_none() {
            match client.api().create(&request, manifest).await {
                // Another server may have been quicker.
                Err(error) if error.reason != Reason::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        Ok(())
    };
    try_join_all(manifests.into_iter().map(create).collect::<Vec<_>>()).await.map(drop)
}
