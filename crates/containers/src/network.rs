//! The network of local nodes: namespaces, Services, NetworkPolicies and DNS. `docs/networking.md` has the picture.
#![expect(clippy::disallowed_methods, reason = "the kernel and its sockets only run in real time")]

mod attachment;
mod conntrack;
mod dns;
mod error;
mod expressions;
mod firewall;
mod follow;
mod health;
mod host;
mod links;
mod namespace;
mod netlink;
mod nftables;
mod policy;
mod proxy;
mod range;
mod requirements;
mod rules;
mod services;
#[cfg(test)]
mod tests;
mod topology;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::Arc;

use attachment::Attachment;
use coracle_model::{Object, World};
use coracle_reconcile::Context;
use error::During;
pub use error::{Error, Result};
use health::HealthChecks;
use ipnet::Ipv4Net;
pub use namespace::Namespace;
pub use range::Range;
pub use requirements::check;
use topology::{Site, Topology};

/// The nameserver of pods.
pub const DNS_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 10);
pub const DOMAIN: &str = "cluster.local";

/// Every call is idempotent, and what it makes outlives the process.
#[derive(Clone)]
pub struct Network {
    topology: Arc<Topology>,
    health_checks: Arc<HealthChecks>,
    world: World,
}

impl Network {
    /// Makes or adopts the network that is kept in `folder`, and follows the cluster until its world stops. It blocks.
    pub fn start(folder: &Path, context: &Context) -> Result<Self> {
        let topology = Arc::new(Topology::open(folder, &context.cache)?);
        let network = Self { topology, health_checks: Arc::default(), world: context.world.clone() };
        follow::start(&network, context)?;
        let Topology { hub, catalog, .. } = &*network.topology;
        dns::start(hub, catalog, &context.world).during("serve the cluster's DNS")?;
        Ok(network)
    }

    pub fn range(&self) -> Range {
        self.topology.range
    }

    /// The non-blocking listener to which the `kubernetes` Service leads. Only one can be open.
    pub fn api_listener(&self) -> Result<TcpListener> {
        let listen = || {
            let listener = TcpListener::bind(self.range().api())?;
            listener.set_nonblocking(true).map(|()| listener)
        };
        self.topology.hub.enter(listen).during("listen for the kubernetes Service")
    }

    /// The node's Services work when it returns. An older node with this address is removed.
    pub async fn add_node(&self, name: &str, address: Ipv4Addr, pod_range: Ipv4Net) -> Result<Namespace> {
        let (name, site) = (name.to_owned(), Site { address, pod_range });
        self.reshape(move |topology| topology.add_node(&name, site)).await
    }

    /// Its pods' namespaces go with it.
    pub async fn remove_node(&self, name: &str) -> Result<()> {
        let name = name.to_owned();
        self.reshape(move |topology| topology.remove_node(&name)).await
    }

    /// The nodes that exist, and the UIDs of their pods.
    pub fn nodes(&self) -> BTreeMap<String, Vec<String>> {
        self.topology.contents()
    }

    pub fn node_namespace(&self, name: &str) -> Option<Namespace> {
        self.topology.node_namespace(name)
    }

    /// The pod's host ports and NetworkPolicies are in force before it has a link. An older pod with this address is
    /// removed. A pod on the host's network uses [`Self::node_namespace`] instead.
    pub async fn add_pod(&self, node: &str, pod: &Arc<Object>, address: Ipv4Addr) -> Result<Namespace> {
        let (node, pod) = (node.to_owned(), Attachment::new(pod, address));
        self.change(move |topology| topology.add_pod(&node, pod)).await
    }

    pub async fn remove_pod(&self, node: &str, uid: &str) -> Result<()> {
        let (node, uid) = (node.to_owned(), uid.to_owned());
        self.change(move |topology| topology.remove_pod(&node, &uid)).await
    }

    /// A change to the nodes or the Services, which the health checks follow.
    async fn reshape<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Topology) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (health_checks, world) = (self.health_checks.clone(), self.world.clone());
        self.change(move |topology| {
            let outcome = work(topology);
            health_checks.update(topology, &world);
            outcome
        })
        .await
    }

    /// The work runs to its end even if the caller stops waiting.
    async fn change<T: Send + 'static>(&self, work: impl FnOnce(&Topology) -> Result<T> + Send + 'static) -> Result<T> {
        let (topology, _hold) = (self.topology.clone(), self.world.hold());
        tokio::task::spawn_blocking(move || work(&topology)).await.during("change the network")?
    }
}

/// Removes every link, route, rule, namespace and mount of the network in `folder`, however its server ended. The
/// folder still remembers its range. End the containers first.
pub fn sweep(folder: &Path) -> Result<()> {
    if folder.exists() {
        let left = host::leave(folder);
        topology::remove_namespaces(folder).and(left)?;
    }
    Ok(())
}
