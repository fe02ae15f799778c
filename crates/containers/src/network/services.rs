//! Services and their endpoints, as far as they concern local nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddrV4};

use coracle_model::json::Json;
use coracle_model::{Key, Labels, Object, Resource, Text};
use ipnet::Ipv4Net;
use serde::Deserialize;
use serde_json::Value;

use super::range::Range;
use super::rules::Protocol;

#[derive(Debug, Default, PartialEq)]
pub struct Service {
    /// None for a headless Service or an ExternalName.
    pub cluster_ip: Option<Ipv4Addr>,
    pub external_name: Option<Text>,
    pub external_ips: Vec<Ipv4Addr>,
    pub load_balancers: Vec<Ipv4Addr>,
    /// Who may use the load balancers. None for everybody.
    pub source_ranges: Option<Vec<Ipv4Net>>,
    pub is_internal_local: bool,
    pub is_external_local: bool,
    /// Its `healthCheckNodePort`.
    pub health_port: Option<u16>,
    /// For how many seconds a client keeps its endpoint.
    pub affinity: Option<u32>,
    pub ports: Vec<Port>,
    /// In the order of their addresses.
    pub endpoints: Vec<Endpoint>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub name: Text,
    pub protocol: Protocol,
    pub port: u16,
    /// Zero for none.
    pub node_port: u16,
}

#[derive(Debug, PartialEq)]
pub struct Endpoint {
    pub address: Ipv4Addr,
    pub hostname: Text,
    pub node: Text,
    pub is_ready: bool,
    /// It is terminating and still serves.
    pub is_draining: bool,
    pub ports: Vec<Port>,
    hints: Hints,
}

/// Whose connections an endpoint is meant for.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Hints {
    for_nodes: Vec<Hint>,
    for_zones: Vec<Hint>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Hint {
    name: Text,
}

/// The node that routes a connection.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub node: &'a str,
    pub zone: &'a str,
}

pub fn zone_of(node: &Object) -> Option<Text> {
    node.meta.labels.get(Labels::ZONE).cloned()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Slice {
    endpoints: Option<Vec<SliceEntry>>,
    ports: Option<Vec<Port>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SliceEntry {
    addresses: Vec<Text>,
    hostname: Text,
    node_name: Text,
    conditions: Conditions,
    hints: Hints,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Conditions {
    ready: Option<bool>,
    serving: Option<bool>,
    terminating: Option<bool>,
}

impl Service {
    pub fn read<'a>(service: &Object, slices: impl IntoIterator<Item = &'a Object>, range: Range) -> Self {
        let service = service.to_value();
        let spec = &service["spec"];
        let address = |it: &Value| it.text().parse().ok();
        let balancers = service["status"]["loadBalancer"]["ingress"].items().iter();
        let sources = Some(spec["loadBalancerSourceRanges"].items()).filter(|it| !it.is_empty());
        let timeout = spec["sessionAffinityConfig"]["clientIP"]["timeoutSeconds"].int();
        let mut endpoints: Vec<_> = slices.into_iter().flat_map(|slice| Endpoint::all_in(slice, range)).collect();
        endpoints.sort_by_key(|endpoint| endpoint.address);
        Self {
            cluster_ip: address(&spec["clusterIP"]),
            external_name: (spec["type"] == "ExternalName").then(|| spec["externalName"].text().into()),
            external_ips: spec["externalIPs"].items().iter().filter_map(address).collect(),
            load_balancers: balancers
                .filter(|it| it["ipMode"] != "Proxy")
                .filter_map(|it| address(&it["ip"]))
                .collect(),
            source_ranges: sources.map(|all| all.iter().filter_map(|it| it.text().trim().parse().ok()).collect()),
            is_internal_local: spec["internalTrafficPolicy"] == "Local",
            is_external_local: spec["externalTrafficPolicy"] == "Local",
            health_port: spec["healthCheckNodePort"].int().try_into().ok().filter(|&port| port != 0),
            affinity: timeout.try_into().ok().filter(|_| spec["sessionAffinity"] == "ClientIP"),
            ports: Vec::deserialize(&spec["ports"]).unwrap_or_default(),
            endpoints,
        }
    }

    /// Where new connections to `port` go: to the ready endpoints or, if there are none, to those that are draining.
    pub fn backends(&self, port: &Port, only_on: Option<&str>) -> Vec<SocketAddrV4> {
        let those = |wanted: fn(&Endpoint) -> bool| {
            let endpoints = self.endpoints.iter().filter(|it| wanted(it) && only_on.is_none_or(|node| it.node == node));
            endpoints.filter_map(|endpoint| endpoint.behind(port)).collect::<BTreeSet<_>>()
        };
        let ready = those(|it| it.is_ready);
        Vec::from_iter(if ready.is_empty() { those(|it| it.is_draining) } else { ready })
    }

    /// The backends that are hinted for the node or, failing that, for its zone. Hints count only if every ready
    /// endpoint has them.
    pub fn backends_near(&self, port: &Port, origin: Origin) -> Vec<SocketAddrV4> {
        let hinted = |list: fn(&Hints) -> &[Hint], name: &str| {
            let mut near = BTreeSet::new();
            for endpoint in self.endpoints.iter().filter(|it| it.is_ready) {
                let Some(backend) = endpoint.behind(port) else { continue };
                let hints = Some(list(&endpoint.hints)).filter(|hints| !hints.is_empty())?;
                near.extend(hints.iter().any(|hint| hint.name == name).then_some(backend));
            }
            (!near.is_empty()).then(|| Vec::from_iter(near))
        };
        let near = hinted(|it| &it.for_nodes, origin.node).or_else(|| hinted(|it| &it.for_zones, origin.zone));
        near.unwrap_or_else(|| self.backends(port, None))
    }

    pub fn ready_count_on(&self, node: &str) -> usize {
        let own = self.endpoints.iter().filter(|it| it.is_ready && it.node == node);
        BTreeSet::from_iter(own.map(|it| it.address)).len()
    }

    fn addresses(&self) -> impl Iterator<Item = Ipv4Addr> {
        self.endpoints.iter().map(|endpoint| endpoint.address).chain(self.cluster_ip)
    }
}

impl Endpoint {
    /// One that is on a node but outside the range is simulated, and would never answer.
    fn all_in(slice: &Object, range: Range) -> Vec<Self> {
        let slice = slice.view::<Slice>();
        let read = |entry: &SliceEntry| {
            let address = entry.addresses.first()?.parse().ok()?;
            let Conditions { ready, serving, terminating } = entry.conditions;
            (entry.node_name.is_empty() || range.contains(address)).then(|| Self {
                address,
                hostname: entry.hostname.clone(),
                node: entry.node_name.clone(),
                is_ready: ready != Some(false),
                is_draining: serving != Some(false) && terminating == Some(true),
                ports: slice.ports.clone().unwrap_or_default(),
                hints: entry.hints.clone(),
            })
        };
        slice.endpoints.iter().flatten().filter_map(read).collect()
    }

    pub fn behind(&self, port: &Port) -> Option<SocketAddrV4> {
        let own = self.ports.iter().find(|it| it.name == port.name && it.protocol == port.protocol && it.port != 0)?;
        Some(SocketAddrV4::new(self.address, own.port))
    }
}

pub struct Catalog {
    range: Range,
    services: BTreeMap<Key, Service>,
    /// The Services that have an address as their cluster IP or as an endpoint.
    by_address: BTreeMap<Ipv4Addr, BTreeSet<Key>>,
}

impl Catalog {
    pub fn new(range: Range) -> Self {
        Self { range, services: BTreeMap::new(), by_address: BTreeMap::new() }
    }

    pub fn range(&self) -> Range {
        self.range
    }

    /// Whether that changed anything.
    pub fn set(&mut self, key: &Key, service: Option<Service>) -> bool {
        if self.services.get(key) == service.as_ref() {
            return false;
        }
        for address in self.services.remove(key).iter().flat_map(Service::addresses) {
            if self.by_address.get_mut(&address).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.by_address.remove(&address);
            }
        }
        if let Some(service) = service {
            for address in service.addresses() {
                self.by_address.entry(address).or_default().insert(key.clone());
            }
            self.services.insert(key.clone(), service);
        }
        true
    }

    pub fn all(&self) -> impl Iterator<Item = (&Key, &Service)> {
        self.services.iter()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Service> {
        self.services.get(&Resource::SERVICES.key(namespace, name))
    }

    pub fn has_any_in(&self, namespace: &str) -> bool {
        let first = self.services.range(Resource::SERVICES.key(namespace, "")..).next();
        first.is_some_and(|(key, _)| key.namespace == namespace)
    }

    pub fn with_address(&self, address: Ipv4Addr) -> impl Iterator<Item = (&Key, &Service)> {
        self.by_address.get(&address).into_iter().flatten().filter_map(|key| self.services.get_key_value(key))
    }
}
