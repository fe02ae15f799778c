//! A node that the agent serves, and the pods that it has admitted.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use coracle_model::fleet::{Machine, Role};
use coracle_model::{Quantity, Text};
use coracle_reconcile::Recorder;
use coracle_scheduler::{HostPort, Resources, Template, Usage};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::network::{Pool, Subnet};

pub struct Host {
    pub name: Text,
    pub node_uid: Text,
    pub subnet: Subnet,
    pub role: Role,
    pub capacity: BTreeMap<Text, Quantity>,
    pub allocatable: BTreeMap<Text, Quantity>,
    pub events: Recorder,
    pub residents: Mutex<Residents>,
}

impl Host {
    pub fn new(name: Text, node_uid: Text, subnet: Subnet, machine: &Machine, events: &Recorder) -> Self {
        let residents =
            Residents { subnet, by_uid: FxHashMap::default(), usage: Usage::default(), hosts: Pool::of_hosts() };
        Self {
            events: events.on_host(name.clone()),
            name,
            node_uid,
            subnet,
            role: machine.role,
            capacity: machine.capacity(),
            allocatable: machine.allocatable(),
            residents: Mutex::new(residents),
        }
    }
}

/// The pods that hold resources and addresses on a node.
pub struct Residents {
    subnet: Subnet,
    by_uid: FxHashMap<Text, Resident>,
    usage: Usage,
    hosts: Pool,
}

/// It keeps no more of the pod than [`Usage`] needs to take it off again.
struct Resident {
    address: Ipv4Addr,
    requests: Resources,
    host_ports: Vec<HostPort>,
}

impl Resident {
    fn footprint(&self) -> Template {
        let mut pod = Template::default();
        (pod.requests, pod.host_ports) = (self.requests.clone(), self.host_ports.clone());
        pod
    }
}

impl Residents {
    pub fn usage(&self) -> &Usage {
        &self.usage
    }

    pub fn address_of(&self, uid: &str) -> Option<Ipv4Addr> {
        self.by_uid.get(uid).map(|resident| resident.address)
    }

    pub fn free_address(&mut self) -> Option<Ipv4Addr> {
        self.hosts.claim().map(|host| self.subnet.pod_address(host))
    }

    pub fn add(&mut self, uid: Text, pod: &Template, address: Ipv4Addr) {
        let resident = Resident { address, requests: pod.requests.clone(), host_ports: pod.host_ports.clone() };
        self.subnet.host_of(address).into_iter().for_each(|host| self.hosts.reserve(host));
        self.usage.add(&resident.footprint());
        self.by_uid.insert(uid, resident);
    }

    /// Returns whether the pod was there.
    pub fn remove(&mut self, uid: &str) -> bool {
        let Some(resident) = self.by_uid.remove(uid) else { return false };
        self.subnet.host_of(resident.address).into_iter().for_each(|host| self.hosts.release(host));
        self.usage.remove(&resident.footprint());
        true
    }
}
