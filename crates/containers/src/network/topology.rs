//! The hub, its nodes and their pods. Everything here blocks.
//!
//! Each has a folder with its namespace: `hub`, `nodes/NAME` and `nodes/NAME/pods/UID`. A node's or a pod's `record`
//! is written last, so one that a crash left half made is not adopted.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use coracle_cache::Cache;
use coracle_model::Resource;
use coracle_model::faults::NodeFault;
use ipnet::Ipv4Net;
use parking_lot::{Condvar, Mutex, RwLock};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::attachment::Attachment;
use super::error::{During, Error, Result, unless_absent};
use super::links::{self, Below, LOOPBACK, Links, Way};
use super::namespace::Namespace;
use super::nftables::Table;
use super::range::{self, Range};
use super::rules::{Hook, Ruleset, Step};
use super::services::{Catalog, Origin, zone_of};
use super::{DNS_ADDRESS, host, policy, proxy};
use crate::mounts::remove_tree;

const HUB: &str = "hub";
const NODES: &str = "nodes";
const PODS: &str = "pods";
const RECORD: &str = "record";

/// A node's place in the range.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "SavedSite", into = "SavedSite")]
pub struct Site {
    pub address: Ipv4Addr,
    pub pod_range: Ipv4Net,
}

/// The node's address, and the first address and the prefix length of its pods.
type SavedSite = (Ipv4Addr, Ipv4Addr, u8);

impl From<Site> for SavedSite {
    fn from(site: Site) -> Self {
        (site.address, site.pod_range.addr(), site.pod_range.prefix_len())
    }
}

impl TryFrom<SavedSite> for Site {
    type Error = ipnet::PrefixLenError;

    fn try_from((address, first, length): SavedSite) -> std::result::Result<Self, Self::Error> {
        Ok(Self { address, pod_range: Ipv4Net::new(first, length)? })
    }
}

pub struct Topology {
    pub range: Range,
    pub hub: Namespace,
    pub catalog: Arc<RwLock<Catalog>>,
    folder: PathBuf,
    cache: Cache,
    hub_services: Table,
    partitions: Table,
    nodes: Mutex<BTreeMap<String, Arc<Node>>>,
    /// Written while a node comes or goes, and read while a pod does.
    reshaping: RwLock<()>,
    turns: Turns,
}

struct Node {
    name: String,
    site: Site,
    folder: PathBuf,
    namespace: Namespace,
    service_rules: Table,
    pod_rules: Table,
    pods: Mutex<BTreeMap<String, Arc<Attachment>>>,
}

impl Topology {
    /// The rules that it finds stay in force until the first updates.
    pub fn open(folder: &Path, cache: &Cache) -> Result<Self> {
        let folder =
            fs::create_dir_all(folder).and_then(|()| folder.canonicalize()).during("make the network's folder")?;
        if let Some(hub) = Namespace::adopt(&folder.join(HUB)) {
            return Self::around(hub, folder, cache);
        }
        remove_namespaces(&folder)?;
        let (hub, _) = Namespace::create(&folder.join(HUB), Links::of_new_router).during("make the hub's namespace")?;
        Self::around(hub, folder.clone(), cache).inspect_err(|_| {
            if let Err(error) = super::sweep(&folder) {
                tracing::warn!(%error, "part of the network is left behind");
            }
        })
    }

    fn around(hub: Namespace, folder: PathBuf, cache: &Cache) -> Result<Self> {
        let range = host::join(&folder, &hub)?;
        let furnish = || {
            let mut links = Links::open()?;
            links.add_address(LOOPBACK, DNS_ADDRESS.into())?;
            let uplink = links.index(links::UPLINK)?;
            links.add_route(range.host().into(), Way::Link(uplink))?;
            // What nobody has must not leak to the host's network.
            [range.net(), range::SERVICES].into_iter().try_for_each(|net| links.add_route(net, Way::Unreachable))?;
            Ok((Table::open("services")?, Table::open("partitions")?))
        };
        let (hub_services, partitions) = hub.enter(furnish).during("set up the hub")?;
        let nodes = Mutex::new(Node::adopt_all(&folder.join(NODES)).during("adopt the nodes' namespaces")?);
        let catalog = Arc::new(RwLock::new(Catalog::new(range)));
        let (cache, reshaping, turns) = (cache.clone(), RwLock::default(), Turns::default());
        Ok(Self { range, hub, catalog, folder, cache, hub_services, partitions, nodes, reshaping, turns })
    }

    pub fn contents(&self) -> BTreeMap<String, Vec<String>> {
        self.all_nodes().iter().map(|node| (node.name.clone(), node.pods.lock().keys().cloned().collect())).collect()
    }

    pub fn node_namespace(&self, name: &str) -> Option<Namespace> {
        self.node(name).map(|node| node.namespace.clone())
    }

    /// Each node's name, address and namespace.
    pub fn node_places(&self) -> Vec<(String, Ipv4Addr, Namespace)> {
        self.all_nodes().iter().map(|node| (node.name.clone(), node.site.address, node.namespace.clone())).collect()
    }

    pub fn add_node(&self, name: &str, site: Site) -> Result<Namespace> {
        let folder = child(&self.folder.join(NODES), name)?;
        [site.address.into(), site.pod_range].into_iter().try_for_each(|it| check_within(self.range.net(), it))?;
        let _alone = self.reshaping.write();
        for old in self.all_nodes().iter().filter(|old| old.name == name || old.site.address == site.address) {
            if old.name == name && old.site == site {
                return Ok(old.namespace.clone());
            }
            self.unplug_node(old)?;
        }
        let step = format!("make the network of the node {name}");
        let (namespace, mut links) = Namespace::create(&folder, Links::of_new_router).during(&step)?;
        let node = Arc::new(Node::new(name.into(), site, folder, namespace).during(&step)?);
        self.nodes.lock().insert(name.into(), node.clone());
        let plugged = self.plug_node(&node, &mut links).during(step);
        plugged.map(|()| node.namespace.clone()).or_else(|error| self.unplug_node(&node).and(Err(error)))
    }

    pub fn remove_node(&self, name: &str) -> Result<()> {
        let _alone = self.reshaping.write();
        self.node(name).map_or(Ok(()), |node| self.unplug_node(&node))
    }

    pub fn add_pod(&self, node: &str, pod: Attachment) -> Result<Namespace> {
        let _steady = self.reshaping.read();
        let node = self.node(node).ok_or_else(|| Error::NoSuchNode(node.into()))?;
        let folder = child(&node.folder.join(PODS), &pod.uid)?;
        check_within(node.site.pod_range, pod.address.into())?;
        pod.check_host_ports()?;
        // A pod that had this address before, or this pod at another.
        for old in node.all_pods().iter().filter(|old| (old.uid == pod.uid) != (old.address == pod.address)) {
            let _turn = self.turns.take(&old.uid);
            self.unplug_pod(&node, &old.uid)?;
        }
        let _turn = self.turns.take(&pod.uid);
        let pod = Arc::new(pod);
        let is_known = node.pods.lock().insert(pod.uid.to_string(), pod.clone()).is_some();
        if let Some(namespace) = Namespace::adopt(&folder).filter(|_| is_known) {
            return Ok(namespace);
        }
        let plugged = self.plug_pod(&node, &pod, &folder).during("make the pod's network");
        plugged.or_else(|error| self.unplug_pod(&node, &pod.uid).and(Err(error)))
    }

    pub fn remove_pod(&self, node: &str, uid: &str) -> Result<()> {
        let (_steady, _turn) = (self.reshaping.read(), self.turns.take(uid));
        self.node(node).map_or(Ok(()), |node| self.unplug_pod(&node, uid))
    }

    pub fn update_services(&self) -> io::Result<()> {
        let hub = self.hub_services.update(|| proxy::hub_rules(&self.catalog.read()));
        self.all_nodes().iter().map(|node| self.update_services_on(node)).fold(hub, io::Result::and)
    }

    /// Host ports and NetworkPolicies. A pod of one node may be a peer on any other.
    pub fn update_pods(&self) -> io::Result<()> {
        self.all_nodes().iter().map(|node| node.pod_rules.update(|| self.pod_rules(node))).fold(Ok(()), io::Result::and)
    }

    /// Packets to and from a node that is cut off vanish in the hub.
    pub fn update_partitions(&self) -> io::Result<()> {
        self.partitions.update(|| {
            let is_cut_off = |name: &str| self.cache.get::<NodeFault>("", name).is_some_and(|it| it.spec.is_cut_off());
            let nodes = self.all_nodes().into_iter().filter(|node| is_cut_off(&node.name));
            let links: Vec<_> = nodes.map(|node| links::name_for(node.site.address)).collect();
            let drop = |test: fn(String) -> Step| links.iter().map(|it| vec![test(it.clone()), Step::Drop]).collect();
            let mut ruleset = Ruleset::default();
            ruleset.hook("prerouting", Hook::Arriving, drop(Step::ArrivesBy));
            ruleset.hook("postrouting", Hook::Leaving, drop(Step::LeavesBy));
            ruleset
        })
    }

    fn update_services_on(&self, node: &Node) -> io::Result<()> {
        node.service_rules.update(|| {
            let zone = self.cache.object(&Resource::NODES.key("", &*node.name)).and_then(|it| zone_of(&it));
            let origin = Origin { node: &node.name, zone: &zone.unwrap_or_default() };
            proxy::node_rules(&self.catalog.read(), origin, node.site)
        })
    }

    fn pod_rules(&self, node: &Node) -> Ruleset {
        let (mut ruleset, own) = (Ruleset::translating(), node.all_pods());
        own.iter().for_each(|pod| pod.open_host_ports(node.site.address, &mut ruleset));
        let everyone = || self.all_nodes().iter().flat_map(|node| node.all_pods()).collect();
        policy::enforce(&mut ruleset, &self.cache, &own, everyone);
        ruleset
    }

    fn plug_node(&self, node: &Node, links: &mut Links) -> io::Result<()> {
        let Site { address, pod_range } = node.site;
        self.update_partitions()?;
        self.update_services_on(node)?;
        node.pod_rules.update(|| self.pod_rules(node))?;
        links.add_route(pod_range, Way::Unreachable)?;
        let mut hub = self.hub.enter(Links::open)?;
        let link = hub.join(self.range.hub(), Below { namespace: &node.namespace, links, address })?;
        hub.add_route(pod_range, Way::Gateway(link, address))?;
        fs::write(node.folder.join(RECORD), serde_json::to_vec(&node.site)?)
    }

    fn unplug_node(&self, node: &Node) -> Result<()> {
        let unplug = || {
            unless_absent(fs::remove_file(node.folder.join(RECORD)))?;
            self.hub.enter(Links::open)?.remove(&links::name_for(node.site.address))?;
            remove_tree(&node.folder)?;
            self.nodes.lock().remove(&node.name);
            self.update_partitions().and(self.update_pods())
        };
        unplug().during(format!("remove the network of the node {}", node.name))
    }

    fn plug_pod(&self, node: &Node, pod: &Attachment, folder: &Path) -> io::Result<Namespace> {
        self.update_pods()?;
        let (namespace, mut links) = Namespace::create(folder, Links::of_new_namespace)?;
        let below = Below { namespace: &namespace, links: &mut links, address: pod.address };
        node.namespace.enter(Links::open)?.join(node.site.address, below)?;
        fs::write(folder.join(RECORD), serde_json::to_vec(pod)?)?;
        Ok(namespace)
    }

    fn unplug_pod(&self, node: &Node, uid: &str) -> Result<()> {
        let Some(pod) = node.pods.lock().get(uid).cloned() else { return Ok(()) };
        let folder = node.folder.join(PODS).join(uid);
        let unplug = || {
            unless_absent(fs::remove_file(folder.join(RECORD)))?;
            node.namespace.enter(Links::open)?.remove(&links::name_for(pod.address))?;
            remove_tree(&folder)?;
            node.pods.lock().remove(uid);
            self.update_pods()
        };
        unplug().during("remove the pod's network")
    }

    fn node(&self, name: &str) -> Option<Arc<Node>> {
        self.nodes.lock().get(name).cloned()
    }

    fn all_nodes(&self) -> Vec<Arc<Node>> {
        self.nodes.lock().values().cloned().collect()
    }
}

impl Node {
    fn new(name: String, site: Site, folder: PathBuf, namespace: Namespace) -> io::Result<Self> {
        let (service_rules, pod_rules) = namespace.enter(|| Ok((Table::open("services")?, Table::open("pods")?)))?;
        let pods = adopt_children(&folder.join(PODS))?.into_iter().map(|(uid, _, pod)| (uid, Arc::new(pod)));
        Ok(Self { name, site, folder, namespace, service_rules, pod_rules, pods: Mutex::new(pods.collect()) })
    }

    fn adopt_all(folder: &Path) -> io::Result<BTreeMap<String, Arc<Self>>> {
        let adopt = |(name, namespace, site): (String, _, _)| {
            Ok((name.clone(), Arc::new(Self::new(name.clone(), site, folder.join(name), namespace)?)))
        };
        adopt_children(folder)?.into_iter().map(adopt).collect()
    }

    fn all_pods(&self) -> Vec<Arc<Attachment>> {
        self.pods.lock().values().cloned().collect()
    }
}

pub fn remove_namespaces(folder: &Path) -> Result<()> {
    [NODES, HUB].iter().try_for_each(|it| remove_tree(&folder.join(it))).during("remove the namespaces")
}

/// The name, namespace and record of each that is whole. The others are removed.
fn adopt_children<T: DeserializeOwned>(folder: &Path) -> io::Result<Vec<(String, Namespace, T)>> {
    fs::create_dir_all(folder)?;
    let mut whole = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let record = fs::read(entry.path().join(RECORD)).ok().and_then(|it| serde_json::from_slice(&it).ok());
        match Namespace::adopt(&entry.path()).zip(record) {
            Some((namespace, record)) => whole.push((entry.file_name().to_string_lossy().into(), namespace, record)),
            None => remove_tree(&entry.path())?,
        }
    }
    Ok(whole)
}

fn child(folder: &Path, name: &str) -> Result<PathBuf> {
    let is_plain = Path::new(name).file_name().is_some_and(|last| last == name);
    is_plain.then(|| folder.join(name)).ok_or_else(|| Error::BadName(name.into()))
}

fn check_within(range: Ipv4Net, addresses: Ipv4Net) -> Result<()> {
    range.contains(&addresses).then_some(()).ok_or(Error::OutOfRange { addresses, range })
}

/// The pods that are being added or removed. Different pods never wait for each other.
#[derive(Default)]
struct Turns {
    busy: Mutex<BTreeSet<String>>,
    freed: Condvar,
}

struct Turn<'a>(&'a Turns, String);

impl Turns {
    fn take(&self, uid: &str) -> Turn<'_> {
        self.freed.wait_while(&mut self.busy.lock(), |busy| !busy.insert(uid.into()));
        Turn(self, uid.into())
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.busy.lock().remove(&self.1);
        self.0.freed.notify_all();
    }
}
