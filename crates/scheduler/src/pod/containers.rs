//! What a pod's containers add up to: requests, host ports and images.

use std::collections::BTreeMap;

use coracle_model::{Quantity, Text};
use serde::Deserialize;

use crate::Resources;

pub type Quantities = BTreeMap<Text, Quantity>;

const PRESUMED_CPU: i64 = 100;
const PRESUMED_MEMORY: i64 = 200 << 20;
const ANY_ADDRESS: &str = "0.0.0.0";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub address: Text,
    pub protocol: Text,
    pub port: i32,
}

impl HostPort {
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.port == other.port
            && self.protocol == other.protocol
            && (self.address == other.address || self.address == ANY_ADDRESS || other.address == ANY_ADDRESS)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    image: Text,
    ports: Vec<Port>,
    resources: Requirements,
    restart_policy: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    container_port: i32,
    host_port: i32,
    #[serde(rename = "hostIP")]
    host_ip: Text,
    protocol: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Requirements {
    limits: Quantities,
    requests: Quantities,
}

impl Container {
    fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    /// A template has not had its requests defaulted from its limits, as a pod has.
    fn requests(&self) -> impl Iterator<Item = (&Text, &Quantity)> {
        let Requirements { limits, requests } = &self.resources;
        limits.iter().filter(|(name, _)| !requests.contains_key(*name)).chain(requests)
    }
}

/// CPU and memory as the allocation score counts them, with a little presumed for each container that requests none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Footprint {
    /// While the pod is being placed, when upstream overlooks its pod-level requests.
    pub presumed: [i64; 2],
    /// What the pod takes up once it is on a node.
    pub placed: [i64; 2],
}

pub struct Containers<'a> {
    pub init: &'a [Container],
    pub main: &'a [Container],
    pub pod_level: &'a Requirements,
    pub overhead: &'a Quantities,
}

impl Containers<'_> {
    pub fn requests(&self) -> Resources {
        Resources { pods: 1, ..self.with_overhead(self.with_pod_level(self.peak(&Resources::default()))) }
    }

    pub fn footprint(&self) -> Footprint {
        let pair = |total: Resources| {
            let total = self.with_overhead(total);
            [total.cpu, total.memory]
        };
        let presumed = self.peak(&Resources { cpu: PRESUMED_CPU, memory: PRESUMED_MEMORY, ..Resources::default() });
        // Once placed, a pod with requests of its own has presumed only what none of its containers mentions.
        let mut placed = presumed.clone();
        if !self.pod_level.requests.is_empty() {
            let stated = self.peak(&Resources::default());
            placed.cpu = if self.state(Resources::CPU) { stated.cpu } else { presumed.cpu };
            placed.memory = if self.state(Resources::MEMORY) { stated.memory } else { presumed.memory };
        }
        Footprint { presumed: pair(presumed), placed: pair(self.with_pod_level(placed)) }
    }

    /// The most that is needed at any one time, where each container has `unless_stated`.
    fn peak(&self, unless_stated: &Resources) -> Resources {
        let of = |container: &Container| {
            let mut requests = unless_stated.clone();
            container.requests().for_each(|(name, quantity)| requests.set(name, *quantity));
            requests
        };
        let (mut running, mut peak) = (Resources::default(), Resources::default());
        for container in self.init {
            let mut during = of(container);
            during.merge(&running, i64::saturating_add);
            peak.merge(&during, i64::max);
            if container.is_sidecar() {
                running = during;
            }
        }
        self.main.iter().for_each(|container| running.merge(&of(container), i64::saturating_add));
        peak.merge(&running, i64::max);
        peak
    }

    /// A limit of the pod stands for its request only where no container states one.
    fn with_pod_level(&self, mut total: Resources) -> Resources {
        let limits = self.pod_level.limits.iter().filter(|(name, _)| !self.state(name));
        limits.chain(&self.pod_level.requests).for_each(|(name, quantity)| total.set(name, *quantity));
        total
    }

    fn with_overhead(&self, mut total: Resources) -> Resources {
        total.merge(&self.overhead.into(), i64::saturating_add);
        total
    }

    fn state(&self, resource: &str) -> bool {
        self.all().flat_map(Container::requests).any(|(name, _)| name == resource)
    }

    pub fn host_ports(&self, host_network: bool) -> Vec<HostPort> {
        let or = |text: &Text, default| if text.is_empty() { Text::new_static(default) } else { text.clone() };
        let lasting = self.init.iter().filter(|container| container.is_sidecar()).chain(self.main);
        let ports = lasting.flat_map(|container| &container.ports).map(|port| HostPort {
            address: or(&port.host_ip, ANY_ADDRESS),
            protocol: or(&port.protocol, "TCP"),
            port: if host_network { port.container_port } else { port.host_port },
        });
        ports.filter(|port| port.port > 0).collect()
    }

    pub fn images(&self) -> Vec<Text> {
        let tagged = |image: &Text| match image.rfind(':') > image.rfind('/') {
            true => image.clone(),
            false => format!("{image}:latest").into(),
        };
        self.all().map(|container| tagged(&container.image)).collect()
    }

    fn all(&self) -> impl Iterator<Item = &Container> {
        self.init.iter().chain(self.main)
    }
}
