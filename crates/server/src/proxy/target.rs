//! Finds the pod and the port that a proxied request is for.
//!
//! The pod is reached through its node, never by the address in its status, which a client could have written.

use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use coracle_api::nodes::Ports;
use coracle_api::{Api, ApiError, Reason, Result};
use coracle_model::json::Json;
use coracle_model::{Key, Resource};
use serde_json::Value;

/// `name`, `name:port` or `scheme:name:port`.
pub struct Name<'a> {
    whole: &'a str,
    pub is_tls: bool,
    pub object: &'a str,
    /// May be empty.
    pub port: &'a str,
}

impl<'a> Name<'a> {
    pub fn parse(resource: Resource, whole: &'a str) -> Result<Self> {
        let (is_tls, object, port) = match Vec::from_iter(whole.split(':'))[..] {
            [object] => (false, object, ""),
            [object, port] | ["" | "http", object, port] => (false, object, port),
            ["https", object, port] => (true, object, port),
            _ => (false, "", ""),
        };
        if object.is_empty() {
            let singular = resource.plural().trim_end_matches('s');
            return Err(ApiError::bad_request(format_args!("invalid {singular} request {whole:?}")));
        }
        Ok(Self { whole, is_tls, object, port })
    }
}

pub struct Target {
    pub ports: Arc<dyn Ports>,
    pub address: SocketAddr,
}

impl Target {
    /// With no port named, it is the first that the pod declares.
    pub fn of_pod(api: &Api, namespace: &str, name: &Name) -> Result<Self> {
        let key = Resource::PODS.key(namespace, name.object);
        let pod = read(api, &key)?;
        let mut declared = pod["spec"]["containers"].items().iter().flat_map(|it| it["ports"].items());
        let port = match name.port {
            "" => declared.next().and_then(|it| number(&it["containerPort"])).unwrap_or(if name.is_tls {
                443
            } else {
                80
            }),
            text => text
                .parse()
                .map(NonZeroU16::get)
                .map_err(|_| super::unreachable(format_args!("invalid port {text:?}")))?,
        };
        let ip = pod["status"]["podIP"].text().parse().map_err(|_| ApiError::bad_request("address not allowed"))?;
        Ok(Self { ports: api.ports(&key)?, address: SocketAddr::new(ip, port) })
    }

    /// The ready pods take `turns`. One that is simulated is passed over.
    pub fn of_service(api: &Api, namespace: &str, name: &Name, turns: &AtomicUsize) -> Result<Self> {
        let service = name.object;
        let port_name = match name.port.parse::<i64>() {
            Err(_) => name.port.to_owned(),
            Ok(port) => {
                let found = read(api, &Resource::SERVICES.key(namespace, service))?;
                let found = found["spec"]["ports"].items().iter().find(|it| it["port"] == port);
                let absent = || unavailable(format!("no service port {port} found for service {service:?}"));
                found.ok_or_else(absent)?["name"].text().to_owned()
            }
        };
        let endpoints = read(api, &Resource::ENDPOINTS.key(namespace, service))?;
        let subsets = endpoints["subsets"].items();
        let mut candidates = Vec::new();
        for subset in subsets {
            let port = subset["ports"].items().iter().find(|it| it["name"].text() == port_name);
            let port = port.and_then(|it| number(&it["port"]));
            candidates.extend(subset["addresses"].items().iter().filter_map(|address| Some((address, port?))));
        }
        let first = turns.fetch_add(1, Ordering::Relaxed).checked_rem(candidates.len()).unwrap_or_default();
        candidates.rotate_left(first);
        let asked = if subsets.is_empty() { service } else { name.whole };
        let mut refusal = unavailable(format!("no endpoints available for service {asked:?}"));
        for (address, port) in candidates {
            match Self::of_endpoint(api, namespace, address, port) {
                Some(Ok(target)) => return Ok(target),
                Some(Err(error)) => refusal = error,
                None => {}
            }
        }
        Err(refusal)
    }

    /// Nothing unless the address is that of the pod which it names, in the Service's own namespace.
    fn of_endpoint(api: &Api, namespace: &str, address: &Value, port: u16) -> Option<Result<Self>> {
        let key = Resource::PODS.key(namespace, address["targetRef"]["name"].text());
        let status = read(api, &key).ok()?.remove("status");
        let is_its_own =
            status["podIPs"].items().iter().any(|it| it["ip"] == address["ip"]) || status["podIP"] == address["ip"];
        let ip = address["ip"].text().parse().ok().filter(|_| is_its_own)?;
        Some(api.ports(&key).map(|ports| Self { ports, address: SocketAddr::new(ip, port) }))
    }
}

fn read(api: &Api, key: &Key) -> Result<Value> {
    api.cache().object(key).map(|it| it.to_value()).ok_or_else(|| ApiError::not_found(key))
}

fn number(port: &Value) -> Option<u16> {
    port.as_u64()?.try_into().ok()
}

fn unavailable(message: String) -> ApiError {
    ApiError::new(Reason::ServiceUnavailable, message)
}
