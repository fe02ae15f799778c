//! `nodes/proxy`. A node has no kubelet to pass a request to, so the few that can be answered are answered here.

use coracle_api::{Api, ApiError, Reason, Result};
use coracle_model::Resource;
use http::Method;
use serde_json::{Value, json};

use super::target::Name;
use crate::method_not_allowed;
use crate::reply::{self, Response};

const KUBELET_PORT: &str = "10250";

pub fn serve(api: &Api, name: &Name, method: &Method, path: &str) -> Result<Response> {
    let node = name.object;
    let key = Resource::NODES.key("", node);
    api.cache().object(&key).ok_or_else(|| ApiError::not_found(&key))?;
    if !api.nodes().is_some_and(|nodes| nodes.serves(node)) {
        return Err(super::unreachable(format_args!("no agent answers on node {node:?}")));
    }
    let response = match (name.port, path.trim_matches('/')) {
        ("" | KUBELET_PORT, "healthz" | "healthz/ping") => reply::bytes("text/plain; charset=utf-8", "ok"),
        ("" | KUBELET_PORT, "pods") => {
            let items = Value::from_iter(api.cache().pods_on(node).iter().map(|pod| pod.object.to_value()));
            reply::json(&json!({"kind": "PodList", "apiVersion": "v1", "metadata": {}, "items": items}))
        }
        _ => {
            let lack = format_args!("node {node} has no kubelet to proxy to: only /healthz and /pods are served");
            return Err(ApiError::new(Reason::NotFound, lack));
        }
    };
    if matches!(*method, Method::GET | Method::HEAD) { Ok(response) } else { Err(method_not_allowed()) }
}
