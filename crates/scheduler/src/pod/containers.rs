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

pub struct Containers<'a> {
    pub init: &'a [Container],
    pub main: &'a [Container],
    pub pod_level: &'a Requirements,
    pub overhead: &'a Quantities,
}

impl Containers<'_> {
    pub fn requests(&self) -> Resources {
        Resources { pods: 1, ..self.total(&Resources::default()) }
    }

    pub fn presumed(&self) -> [i64; 2] {
        let total = self.total(&Resources { cpu: PRESUMED_CPU, memory: PRESUMED_MEMORY, ..Resources::default() });
        [total.cpu, total.memory]
    }

    /// The most that is needed at any one time, where each container has `unless_stated`.
    fn total(&self, unless_stated: &Resources) -> Resources {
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
        // A limit of the pod stands for its request only where no container states one.
        let unstated = |name: &Text| !self.all().flat_map(Container::requests).any(|(stated, _)| stated == name);
        let limits = self.pod_level.limits.iter().filter(|(name, _)| unstated(name));
        limits.chain(&self.pod_level.requests).for_each(|(name, quantity)| peak.set(name, *quantity));
        peak.merge(&self.overhead.into(), i64::saturating_add);
        peak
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
