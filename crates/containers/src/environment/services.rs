//! The variables that tell a container where Services are.

use std::collections::BTreeMap;

use coracle_cache::Cache;
use coracle_model::Resource;
use coracle_model::Text;
use coracle_model::views::{Typed, View};
use serde::Deserialize;

use crate::pod_files::spec::Pod;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Service {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "clusterIP")]
    cluster_ip: Text,
    ports: Vec<Port>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Port {
    name: Text,
    port: u16,
    protocol: Text,
}

impl View for Service {
    const RESOURCE: Resource = Resource::SERVICES;
}

/// Every pod hears of the API server's Service, unless its own namespace has one of that name.
pub fn variables(cache: &Cache, pod: &Pod) -> BTreeMap<String, String> {
    let has_links = pod.spec.enable_service_links.unwrap_or(true);
    let neighbours = if has_links { cache.list(pod.object.namespace()) } else { Vec::new() };
    let services = cache.get::<Service>("default", "kubernetes").into_iter().chain(neighbours);
    let addressed = services.filter(|service| !matches!(service.spec.cluster_ip.as_str(), "" | "None"));
    let by_name = BTreeMap::from_iter(addressed.map(|service| (service.name().clone(), service)));
    by_name.values().flat_map(describe).collect()
}

fn describe(service: &Typed<Service>) -> Vec<(String, String)> {
    let (mut variables, address) = (Vec::new(), &service.spec.cluster_ip);
    let mut set = |suffix: &str, value: &str| {
        variables.push((format!("{}_{suffix}", service.name()).to_uppercase().replace('-', "_"), value.to_owned()));
    };
    set("SERVICE_HOST", address);
    for (index, Port { name, port, protocol }) in service.spec.ports.iter().enumerate() {
        let (port, protocol) = (port.to_string(), protocol.to_lowercase());
        let url = format!("{protocol}://{address}:{port}");
        if index == 0 {
            set("SERVICE_PORT", &port);
            set("PORT", &url);
        }
        if !name.is_empty() {
            set(&format!("SERVICE_PORT_{name}"), &port);
        }
        for (part, value) in [("", url.as_str()), ("_PROTO", &protocol), ("_PORT", &port), ("_ADDR", address)] {
            set(&format!("PORT_{port}_{protocol}{part}"), value);
        }
    }
    variables
}
