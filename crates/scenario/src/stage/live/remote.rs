//! Requests to a live cluster.

use std::path::Path;
use std::sync::Arc;

use coracle_api::{ApiError, Reason, Result};
use coracle_diagnose::{LiveCluster, LiveError, Snapshot, Wanted};
use coracle_model::Resource;
use coracle_model::json::Json;
use futures_util::future::join_all;
use http::header::{CONTENT_TYPE, WARNING};
use http::{Method, Request, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::site::{Kind, Site};

pub const JSON: &str = "application/json";
pub const APPLY: &str = "application/apply-patch+yaml";
pub const JSON_PATCH: &str = "application/json-patch+json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";

#[derive(Clone)]
pub struct Remote {
    pub(super) client: kube::Client,
    cluster: Arc<LiveCluster>,
}

pub struct Answer {
    pub body: Value,
    pub is_creation: bool,
    pub warnings: Vec<String>,
}

impl Remote {
    pub async fn open(kubeconfig: &Path, context: Option<&str>) -> Result<Self, LiveError> {
        let cluster = LiveCluster::open(Some(kubeconfig), context).await?;
        Ok(Self { client: cluster.client().clone(), cluster: Arc::new(cluster) })
    }

    /// A group that does not answer is left out.
    pub async fn site(&self) -> Result<Site> {
        let (groups, mut versions) = (self.get("/apis").await?, vec!["v1"]);
        for group in groups["groups"].items() {
            let others = group["versions"].items().iter().filter(|version| **version != group["preferredVersion"]);
            versions.extend([&group["preferredVersion"]].into_iter().chain(others).map(|it| it["groupVersion"].text()));
        }
        let lists = join_all(versions.into_iter().map(async |version| self.get(&root_of(version)).await)).await;
        let kinds = lists.iter().flatten().flat_map(kinds_of).map(Arc::new).collect();
        let nodes = self.get("/api/v1/nodes").await?["items"].items().len();
        Ok(Site { kinds, namespace: self.client.default_namespace().into(), live_nodes: Some(nodes) })
    }

    pub(super) async fn get(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, None).await.map(|answer| answer.body)
    }

    pub(super) async fn text(&self, path: &str) -> Result<String> {
        let request = Request::get(path).body(Vec::new()).map_err(ApiError::bad_request)?;
        self.client.request_text(request).await.map_err(unreachable)
    }

    /// `content` is a media type and a body.
    pub(super) async fn call(&self, method: Method, path: &str, content: Option<(&str, &Value)>) -> Result<Answer> {
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, content.map_or(JSON, |it| it.0));
        let body = content.map(|(_, body)| body.to_string().into_bytes()).unwrap_or_default();
        let request = request.body(body.into()).map_err(ApiError::bad_request)?;
        let (head, body) = self.client.send(request).await.map_err(unreachable)?.into_parts();
        let bytes = body.collect_bytes().await.map_err(unreachable)?;
        let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if !head.status.is_success() {
            let reason = match head.status {
                StatusCode::NOT_FOUND => Reason::NotFound,
                StatusCode::CONFLICT => Reason::Conflict,
                StatusCode::TOO_MANY_REQUESTS => Reason::TooManyRequests,
                other => Reason::Foreign { code: other.as_u16(), name: "" },
            };
            let message = body["message"].as_str().map_or_else(|| head.status.to_string(), str::to_owned);
            return Err(ApiError { reason, message, details: body["details"].clone() });
        }
        let quoted =
            head.headers.get_all(WARNING).into_iter().filter_map(|it| it.to_str().ok()?.strip_prefix("299 - "));
        let warnings = quoted.filter_map(|text| serde_json::from_str(text).ok()).collect();
        Ok(Answer { body, is_creation: head.status == StatusCode::CREATED, warnings })
    }

    pub(super) async fn snapshot(&self, wanted: Wanted<'_>) -> Result<Snapshot> {
        self.cluster.snapshot(wanted).await.map_err(unreachable)
    }
}

fn kinds_of(list: &Value) -> Vec<Kind> {
    let (api_version, resources) = (list["groupVersion"].text(), list["resources"].items());
    let group = api_version.split_once('/').map(|(group, _)| format!(".{group}")).unwrap_or_default();
    let describe = |resource: &Value| {
        let plural = resource["name"].text();
        Kind {
            names: coracle_diagnose::Kind {
                name: resource["kind"].text().into(),
                resource: Resource::intern(&format!("{plural}{group}")),
                namespaced: resource["namespaced"].is_true(),
                short_names: resource["shortNames"].items().iter().map(|name| name.text().into()).collect(),
            },
            api_version: api_version.into(),
            is_scalable: resources.iter().any(|it| it["name"].text().strip_suffix("/scale") == Some(plural)),
            custom_schema: None,
        }
    };
    resources.iter().filter(|it| it["verbs"].items().iter().any(|verb| verb == "watch")).map(describe).collect()
}

fn root_of(api_version: &str) -> String {
    if api_version.contains('/') { format!("/apis/{api_version}") } else { format!("/api/{api_version}") }
}

/// An empty `name` means the collection, and an empty `namespace` all.
pub fn path_of(kind: &Kind, namespace: &str, name: &str) -> String {
    let within = kind.names.namespaced && !namespace.is_empty();
    let namespace = if within { format!("/namespaces/{}", encoded(namespace)) } else { String::new() };
    let name = if name.is_empty() { String::new() } else { format!("/{}", encoded(name)) };
    format!("{}{namespace}/{}{name}", root_of(&kind.api_version), kind.resource().plural())
}

pub fn encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn if_found(outcome: Result<Value>) -> Result<Option<Value>> {
    match outcome {
        Err(error) if error.reason == Reason::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn unreachable(error: impl std::error::Error) -> ApiError {
    let root = std::iter::successors(error.source(), |it| it.source()).last().map(|it| format!(": {it}"));
    ApiError::new(Reason::ServiceUnavailable, format!("cannot reach the cluster: {error}{}", root.unwrap_or_default()))
}
