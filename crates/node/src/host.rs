//! A node that the agent serves, and the pods that it has admitted.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::{Arc, LazyLock};

use coracle_model::fleet::{Machine, Role};
use coracle_model::{Key, Quantity, QuantityFormat, Text};
use coracle_reconcile::{Queue, Recorder};
use coracle_scheduler::{HostPort, Resources, Shortage, Template, Usage};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::detector::{OwnLogs, Repeats};
use crate::network::{Pool, Subnet};
use crate::pod::{Notes, Workload};
use crate::pressure::Pressure;
use crate::{Runtime, Simulated};

static MIRRORS: LazyLock<Simulated> = LazyLock::new(Simulated::default);

pub struct Host {
    pub name: Text,
    pub node_uid: Text,
    pub subnet: Subnet,
    pub runtime: Arc<dyn Runtime>,
    pub role: Role,
    /// It is a twin's copy of a node, and goes on saying what that ran.
    pub is_adopted: bool,
    pub capacity: BTreeMap<Text, Quantity>,
    pub allocatable: BTreeMap<Text, Quantity>,
    pub events: Recorder,
    pub residents: Mutex<Residents>,
    pub pressure: Mutex<Pressure>,
    pub repeats: Mutex<Repeats>,
    pub own_logs: Mutex<OwnLogs>,
}

impl Host {
    pub fn new(
        name: Text,
        node_uid: Text,
        subnet: Subnet,
        runtime: Arc<dyn Runtime>,
        machine: &Machine,
        events: &Recorder,
    ) -> Self {
        let residents = Residents {
            subnet,
            by_uid: FxHashMap::default(),
            usage: Usage::default(),
            memory_in_use: 0,
            hosts: Pool::of_hosts(),
            cramped: BTreeSet::new(),
            are_uncounted: false,
        };
        Self {
            events: events.on_host(name.clone()),
            name,
            node_uid,
            subnet,
            runtime,
            role: machine.role,
            is_adopted: false,
            capacity: machine.capacity(),
            allocatable: machine.allocatable(),
            residents: Mutex::new(residents),
            pressure: Mutex::default(),
            repeats: Mutex::default(),
            own_logs: Mutex::default(),
        }
    }

    /// A mirror pod stands for a part of this process, so nothing is run for it.
    pub fn runtime_for(&self, pod: &Workload) -> &dyn Runtime {
        if pod.mirrored_uid().is_some() { &*MIRRORS } else { &*self.runtime }
    }

    pub fn memory_in_use(&self) -> Quantity {
        let noted = || self.residents.lock().memory_in_use.try_into().unwrap_or(i64::MAX);
        self.runtime.memory_in_use(&self.name).unwrap_or_else(|| Quantity::new(noted(), QuantityFormat::Binary))
    }
}

/// The pods that hold resources and addresses on a node.
pub struct Residents {
    subnet: Subnet,
    by_uid: FxHashMap<Text, Resident>,
    usage: Usage,
    memory_in_use: i128,
    hosts: Pool,
    /// The pods whose resize waits for room.
    pub cramped: BTreeSet<Key>,
    /// The pods that were there at the start are yet to be added.
    pub are_uncounted: bool,
}

/// It keeps no more of the pod than [`Usage`] needs to take it off again.
struct Resident {
    address: Ipv4Addr,
    requests: Resources,
    host_ports: Vec<HostPort>,
    /// In bytes, as of its last pass.
    memory_in_use: i64,
    /// Absent for an untroubled pod.
    notes: Option<Box<Notes>>,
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

    pub fn note_memory(&mut self, uid: &str, bytes: i64) {
        if let Some(resident) = self.by_uid.get_mut(uid) {
            self.memory_in_use += i128::from(bytes) - i128::from(resident.memory_in_use);
            resident.memory_in_use = bytes;
        }
    }

    pub fn address_of(&self, uid: &str) -> Option<Ipv4Addr> {
        self.by_uid.get(uid).map(|resident| resident.address)
    }

    pub fn free_address(&mut self) -> Option<Ipv4Addr> {
        self.hosts.claim().map(|host| self.subnet.pod_address(host))
    }

    pub fn add(&mut self, uid: Text, pod: &Template, address: Ipv4Addr) {
        let resident = Resident {
            address,
            requests: pod.requests.clone(),
            host_ports: pod.host_ports.clone(),
            memory_in_use: 0,
            notes: None,
        };
        self.subnet.host_of(address).into_iter().for_each(|host| self.hosts.reserve(host));
        self.usage.add(&resident.footprint());
        self.by_uid.insert(uid, resident);
    }

    pub fn notes_of(&self, uid: &str) -> Notes {
        self.by_uid.get(uid).and_then(|resident| resident.notes.as_deref()).cloned().unwrap_or_default()
    }

    pub fn keep_notes(&mut self, uid: &str, notes: Notes) {
        if let Some(resident) = self.by_uid.get_mut(uid) {
            resident.notes = (notes != Notes::default()).then(|| Box::new(notes));
        }
    }

    /// Gives a pod the requests of `wanted` if they fit. Returns whether they differ from those that it had.
    pub fn resize(&mut self, uid: &str, wanted: &Template, allocatable: &Resources) -> Result<bool, Shortage> {
        let Some(resident) = self.by_uid.get_mut(uid).filter(|it| it.requests != wanted.requests) else {
            return Ok(false);
        };
        self.usage.remove(&resident.footprint());
        let grows = |shortage: &Shortage| shortage.requested > resident.requests.get(&shortage.resource);
        let shortages = self.usage.shortages(wanted, allocatable).into_iter().filter(grows);
        let worst = shortages.min_by_key(|shortage| shortage.requested <= shortage.allocatable);
        if worst.is_none() {
            resident.requests = wanted.requests.clone();
        }
        self.usage.add(&resident.footprint());
        worst.map_or(Ok(true), Err)
    }

    /// For when there may be more room.
    pub fn wake_cramped(&mut self, pods: &Queue) {
        std::mem::take(&mut self.cramped).into_iter().for_each(|pod| pods.add(pod));
    }

    /// Returns whether the pod was there.
    pub fn remove(&mut self, uid: &str) -> bool {
        let Some(resident) = self.by_uid.remove(uid) else { return false };
        self.subnet.host_of(resident.address).into_iter().for_each(|host| self.hosts.release(host));
        self.usage.remove(&resident.footprint());
        self.memory_in_use -= i128::from(resident.memory_in_use);
        true
    }
}
