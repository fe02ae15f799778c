//! What the network keeps of a pod that has a namespace, and the rules for its host ports.

use std::net::{Ipv4Addr, SocketAddrV4};

use coracle_model::{Labels, Object, Text};
use serde::{Deserialize, Serialize};

use super::error::{Error, Result};
use super::rules::{Protocol, Ruleset, deliver};

/// It is saved beside the namespace, since the Pod may be gone while its containers still run.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Attachment {
    pub uid: Text,
    pub namespace: Text,
    pub name: Text,
    pub labels: Labels,
    pub address: Ipv4Addr,
    pub ports: Vec<ContainerPort>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerPort {
    pub name: Text,
    pub protocol: Protocol,
    pub container_port: u16,
    /// Zero for none.
    pub host_port: u16,
    #[serde(rename = "hostIP")]
    pub host_ip: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    ports: Vec<ContainerPort>,
    restart_policy: Text,
}

impl Attachment {
    pub fn new(pod: &Object, address: Ipv4Addr) -> Self {
        let Spec { containers, init_containers } = pod.parse::<Pod>().spec;
        let sidecars = init_containers.into_iter().filter(|it| it.restart_policy == "Always");
        Self {
            uid: pod.meta.uid.clone(),
            namespace: pod.namespace().clone(),
            name: pod.name().clone(),
            labels: pod.meta.labels.clone(),
            address,
            ports: containers.into_iter().chain(sidecars).flat_map(|container| container.ports).collect(),
        }
    }

    /// Translating loopback would take `route_localnet`, which opens the node's own loopback to its pods.
    pub fn check_host_ports(&self) -> Result<()> {
        let is_loopback = |port: &&ContainerPort| port.host_ip.parse().is_ok_and(|it: Ipv4Addr| it.is_loopback());
        let refused = self.ports.iter().filter(|port| port.host_port != 0).find(is_loopback);
        refused.map_or(Ok(()), |port| Err(Error::LoopbackHostPort(port.host_port)))
    }

    /// Adds to a [`Ruleset::translating`] of the node at `node`.
    pub fn open_host_ports(&self, node: Ipv4Addr, ruleset: &mut Ruleset) {
        for port in self.ports.iter().filter(|port| port.host_port != 0) {
            let address = match port.host_ip.as_str() {
                "" | "0.0.0.0" => Some(node),
                address => address.parse().ok().filter(|address| *address == node),
            };
            let Some(address) = address else { continue };
            let backend = SocketAddrV4::new(self.address, port.container_port);
            let name = format!("host-port/{}/{}/{}", port.protocol, self.address, port.container_port);
            let step = ruleset.add_chain(&name, deliver(port.protocol, backend));
            ruleset.add_frontend(port.protocol, SocketAddrV4::new(address, port.host_port), step, &[backend]);
        }
    }
}
