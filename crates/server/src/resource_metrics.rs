//! Stands in for a metrics-server, and gives way to one that is installed.

use std::sync::Arc;

use coracle_api::kind::Kind;
use coracle_api::nodes::metrics::{GROUP, KINDS, VERSION};
use coracle_api::outbound::{CallError, ClientConfig};
use coracle_api::{Api, ApiError, Mutation, Request, Result, bootstrap};
use coracle_model::json::Json;
use coracle_model::{Key, Object, Resource};
use coracle_reconcile::{Context, Next, Queue};
use http::HeaderMap;
use http::header::USER_AGENT;
use serde_json::{Value, json};

use crate::discovery::{self, Version};
use crate::route::ResourcePath;
use crate::{Server, header};

const SERVICE_NAME: &str = "v1beta1.metrics.k8s.io";

/// Whether requests for an APIService are answered here after all, because its server runs no process.
pub fn stands_in(api: &Api, service: &str, server: &ClientConfig) -> bool {
    service == SERVICE_NAME && api.has_nodes() && matches!(api.locate(server), Err(CallError::Simulated(_)))
}

/// Once for each start: `helm uninstall --wait` would never end if the APIService came back when it is deleted.
pub fn register(context: &Context) {
    let (once, client) = (Queue::default(), context.client.clone());
    if client.api().has_nodes() {
        once.add(());
    }
    context.run("metrics-registration", once, move |()| {
        let client = client.clone();
        async move { bootstrap::create_missing(&client, manifests()).await.map(|()| Next::OnChange) }
    });
}

/// The APIService, with a metrics-server's priorities so that applying one conflicts with nothing, and a role that
/// lets viewers read.
fn manifests() -> [Value; 2] {
    let service = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": SERVICE_NAME},
        "spec": {"group": GROUP, "version": VERSION, "groupPriorityMinimum": 100, "versionPriority": 100},
    });
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": "coracle:metrics-reader", "labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}},
        "rules": [{"apiGroups": [GROUP], "resources": ["nodes", "pods"], "verbs": ["get", "list"]}],
    });
    [service, role]
}

pub fn is_own(kind: &Kind) -> bool {
    KINDS.iter().any(|own| std::ptr::eq(own.as_ref(), kind))
}

impl Server {
    pub(crate) fn serves_metrics(&self) -> bool {
        self.api.has_nodes() && self.aggregator.remote(GROUP, VERSION).is_none()
    }

    pub(crate) fn metrics_kind(&self, path: &ResourcePath) -> Option<Arc<Kind>> {
        let is_served = path.group == GROUP && path.version == VERSION && self.serves_metrics();
        KINDS.iter().find(|kind| is_served && kind.resource.plural() == path.plural).cloned()
    }

    /// `versions`, and the one that is served here.
    pub(crate) fn with_metrics(&self, mut versions: Vec<Version>) -> Vec<Version> {
        if self.serves_metrics() {
            let resources = Some(KINDS.iter().flat_map(|kind| discovery::resources(kind)).collect());
            versions.push(Version { group: GROUP.into(), name: VERSION.into(), resources });
        }
        versions
    }

    /// Helm installs no chart of which it finds an object already there.
    pub(crate) fn hide_placeholder(&self, key: &Key, headers: &HeaderMap) -> Result<()> {
        let is_hidden = header(headers, USER_AGENT).starts_with("Helm/") && self.placeholder(key).is_some();
        if is_hidden { Err(ApiError::not_found(key)) } else { Ok(()) }
    }

    /// A create, in which a metrics-server's APIService takes the place of the built-in one.
    pub(crate) async fn create(&self, request: &mut Request, mut object: Value) -> Result<Arc<Object>> {
        let key = request.kind.resource.key("", object["metadata"]["name"].text());
        let Some(placeholder) = self.placeholder(&key).filter(|_| object["spec"]["service"].is_object()) else {
            return self.api.create(request, object).await;
        };
        object.at("metadata").set("resourceVersion", placeholder.revision.to_string());
        request.key = key;
        Ok(Box::pin(self.api.update(request, Mutation::Replace(object))).await?.object)
    }

    /// The APIService of [`manifests`], if `key` names it and it has no server yet.
    fn placeholder(&self, key: &Key) -> Option<Arc<Object>> {
        let is_named = key.resource == Resource::API_SERVICES && key.name == SERVICE_NAME && self.api.has_nodes();
        let service = is_named.then(|| self.api.cache().object(key))?;
        service.filter(|service| service.to_value()["spec"]["service"].is_null())
    }
}
