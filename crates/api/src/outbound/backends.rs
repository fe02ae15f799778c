//! Finds what stands behind a Service. There is no proxy to do that: the API server goes straight to an endpoint.

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_model::fleet::SIMULATED_LABEL;
use coracle_model::json::Json;
use coracle_model::selector::Selector;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Labels, Object, Resource, Text};
use serde::Deserialize;
use serde_json::Value;

use super::CallError;
use crate::Api;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ServiceReference {
    pub namespace: Text,
    pub name: Text,
    pub path: Text,
    pub port: Option<i64>,
}

impl Api {
    /// The `host:port` to call.
    pub fn backend(&self, reference: &ServiceReference) -> Result<String, CallError> {
        let (namespace, name, number) = (&reference.namespace, &reference.name, reference.port.unwrap_or(443));
        let Some(service) = self.cache.object(&Resource::SERVICES.key(namespace.clone(), name.clone())) else {
            return Err(CallError::NoService(name.clone()));
        };
        let spec = service.to_value().remove("spec");
        if spec["type"] == "ExternalName" {
            return Ok(address(&spec["externalName"], number));
        }
        let selector = Selector::from(&Labels::deserialize(&spec["selector"]).unwrap_or_default());
        let pods =
            if selector.is_empty() { Vec::new() } else { self.backends.select(&self.cache, &service.key, &selector) };
        let pods = Vec::from_iter(pods.into_iter().map(Typed::<PodState>::new));
        let nodes = BTreeSet::from_iter(pods.iter().map(|pod| &pod.node_name));
        if !nodes.is_empty() && nodes.iter().all(|node| self.is_simulated(node)) {
            return Err(CallError::Simulated(format!("{namespace}/{name}")));
        }
        let Some(port) = spec["ports"].items().iter().find(|port| port["port"] == number) else {
            return Err(CallError::NoPort { service: name.clone(), port: number });
        };
        let found = if selector.is_empty() {
            self.listed_endpoint(reference, &port["name"])
        } else {
            let mut serving =
                pods.iter().filter(|pod| pod.ready && pod.is_active() && !self.is_simulated(&pod.node_name));
            serving.find_map(|pod| pod_endpoint(&pod.object.to_value(), &port["targetPort"]))
        };
        found.ok_or_else(|| CallError::NoEndpoints {
            service: name.clone(),
            has_slices: self.slices_of(reference).next().is_some(),
        })
    }

    /// A pod with no node yet is simulated where every node is.
    fn is_simulated(&self, node: &str) -> bool {
        let nodes = match node {
            "" => self.cache.objects(Resource::NODES, ""),
            name => Vec::from_iter(self.cache.object(&Resource::NODES.key("", name))),
        };
        !nodes.is_empty() && nodes.iter().all(|node| node.meta.labels.contains(SIMULATED_LABEL))
    }

    fn slices_of(&self, service: &ServiceReference) -> impl Iterator<Item = Arc<Object>> {
        let slices = self.cache.objects(Resource::ENDPOINT_SLICES, &service.namespace).into_iter();
        slices.filter(|slice| slice.meta.labels.get(Labels::SERVICE_NAME) == Some(&service.name))
    }

    /// For a Service with no selector: from its EndpointSlices, or its Endpoints.
    fn listed_endpoint(&self, service: &ServiceReference, port_name: &Value) -> Option<String> {
        let port = |ports: &Value| {
            ports.items().iter().find(|it| it["name"].text() == port_name.text()).map(|it| it["port"].int())
        };
        let from_slices = self.slices_of(service).map(|slice| slice.to_value()).find_map(|slice| {
            let ready = slice["endpoints"].items().iter().find(|endpoint| endpoint["conditions"]["ready"] != false)?;
            Some(address(&ready["addresses"][0], port(&slice["ports"])?))
        });
        from_slices.or_else(|| {
            let endpoints = self
                .cache
                .object(&Resource::ENDPOINTS.key(service.namespace.clone(), service.name.clone()))?
                .to_value();
            endpoints["subsets"]
                .items()
                .iter()
                .find_map(|it| Some(address(&it["addresses"].get(0)?["ip"], port(&it["ports"])?)))
        })
    }
}

fn pod_endpoint(pod: &Value, target: &Value) -> Option<String> {
    let mut ports = pod["spec"]["containers"].items().iter().flat_map(|container| container["ports"].items());
    let number = target
        .as_i64()
        .or_else(|| ports.find(|port| port["name"] == *target).map(|port| port["containerPort"].int()))?;
    Some(address(pod["status"].get("podIP")?, number))
}

fn address(host: &Value, port: i64) -> String {
    match host.text() {
        host if host.contains(':') => format!("[{host}]:{port}"),
        host => format!("{host}:{port}"),
    }
}
