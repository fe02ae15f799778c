//! Keeps an APIService for each group and version that is served here, and what other servers need to trust this one.

use std::collections::BTreeMap;

use coracle_api::{Result, bootstrap};
use coracle_model::Resource;
use coracle_reconcile::{Context, Next, Queue};
use serde_json::{Value, json};

use super::{EXTRA_HEADER_PREFIX, GROUP_HEADER, USER_HEADER};
use crate::pki::{PROXY_NAME, Pki};

const MANAGED_LABEL: &str = "kube-aggregator.kubernetes.io/automanaged";

pub fn start(context: &Context, pki: &Pki) {
    let list = |item: &str| json!([item]).to_string();
    let trust = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": "extension-apiserver-authentication", "namespace": "kube-system"},
        "data": {
            "client-ca-file": pki.client_authorities(), "requestheader-client-ca-file": pki.proxy_authority,
            "requestheader-allowed-names": list(PROXY_NAME), "requestheader-username-headers": list(USER_HEADER),
            "requestheader-group-headers": list(GROUP_HEADER), "requestheader-extra-headers-prefix": list(EXTRA_HEADER_PREFIX),
        },
    });
    let (queue, worker) = (Queue::default(), context.clone());
    let changed = queue.clone();
    let definitions = Resource::new("customresourcedefinitions.apiextensions.k8s.io");
    context.cache.listen(&[definitions, Resource::API_SERVICES], move |_, change| {
        if change.deleted || change.object.key.resource == definitions {
            changed.add(());
        }
    });
    queue.add(());
    context.run("apiservice-registration", queue, move |()| register(worker.clone(), trust.clone()));
}

async fn register(context: Context, trust: Value) -> Result<Next> {
    let catalog = context.client.api().catalog();
    let served =
        BTreeMap::from_iter(catalog.all().iter().map(|kind| (format!("{}.{}", kind.version(), kind.group()), kind)));
    for service in context.cache.objects(Resource::API_SERVICES, "") {
        if service.meta.labels.contains(MANAGED_LABEL) && !served.contains_key(service.name().as_str()) {
            context.client.delete(&service).await?;
        }
    }
    let mut manifests = vec![trust];
    for (name, kind) in served {
        let (managed, group_priority, version_priority) =
            if kind.custom.is_some() { ("true", 1000, 100) } else { ("onstart", 17000, 15) };
        manifests.push(json!({
            "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
            "metadata": {"name": name, "labels": {MANAGED_LABEL: managed}},
            "spec": {"group": kind.group(), "version": kind.version(), "groupPriorityMinimum": group_priority, "versionPriority": version_priority},
        }));
    }
    bootstrap::create_missing(&context.client, manifests).await?;
    Ok(Next::OnChange)
}
