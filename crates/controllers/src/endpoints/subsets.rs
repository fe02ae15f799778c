//! An Endpoints object, and the grouping of addresses into its subsets.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_model::views::View;
use coracle_model::{Resource, Text};
use serde::{Deserialize, Serialize};

use super::backend::Backend;
use super::service::Service;
use super::slice::{Conditions, Endpoint, Port, Reference};
use crate::annotations::Annotated;

/// The addresses that one Endpoints object holds.
pub const CAPACITY: usize = 1000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Endpoints {
    pub metadata: Annotated,
    pub subsets: Vec<Subset>,
}

impl View for Endpoints {
    const RESOURCE: Resource = Resource::ENDPOINTS;
}

#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subset {
    addresses: Vec<Address>,
    not_ready_addresses: Vec<Address>,
    pub ports: Vec<Port>,
}

impl Subset {
    /// Each address and whether it is ready, the ready ones first.
    pub fn members(&self) -> impl Iterator<Item = (&Address, bool)> {
        self.addresses.iter().map(|it| (it, true)).chain(self.not_ready_addresses.iter().map(|it| (it, false)))
    }
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Address {
    pub ip: Text,
    pub target_ref: Option<Reference>,
    pub hostname: Option<Text>,
    pub node_name: Option<Text>,
}

impl Address {
    pub fn into_endpoint(self, conditions: Conditions) -> Endpoint {
        let Self { ip, target_ref, hostname, node_name } = self;
        Endpoint { addresses: vec![ip], conditions, hostname, node_name, target_ref, zone: None, hints: None }
    }
}

/// The subsets of as many of `pods` as fit, and whether any is left out.
pub fn of_pods(service: &Service, pods: &[Arc<Backend>]) -> (Vec<Subset>, bool) {
    let present = |pod: &Arc<Backend>| (service.address_of(pod), service.counts_as_ready(pod), service.ports_of(pod));
    let mut offers = Vec::from_iter(pods.iter().take(CAPACITY).map(present));
    loop {
        let subsets = group(offers.iter().map(|(address, is_ready, ports)| (address, *is_ready, &ports[..])));
        // A pod can be in several.
        let size: usize = subsets.iter().map(|subset| subset.members().count()).sum();
        if size <= CAPACITY {
            return (subsets, offers.len() < pods.len());
        }
        offers.truncate(offers.len() * CAPACITY / size);
    }
}

/// Each port is in one subset, with the other ports that the very same addresses offer.
pub fn group<'a>(offers: impl Iterator<Item = (&'a Address, bool, &'a [Port])>) -> Vec<Subset> {
    let mut by_port: BTreeMap<Option<&Port>, BTreeMap<&Address, bool>> = BTreeMap::new();
    for (address, is_ready, ports) in offers {
        for port in ports.iter().map(Some).chain(ports.is_empty().then_some(None)) {
            *by_port.entry(port).or_default().entry(address).or_insert(true) &= is_ready;
        }
    }
    let mut by_members: BTreeMap<_, Vec<Port>> = BTreeMap::new();
    for (port, members) in by_port {
        by_members.entry(members).or_default().extend(port.cloned());
    }
    let subset = |(members, ports): (BTreeMap<&Address, bool>, Vec<Port>)| {
        let those = |ready| members.iter().filter(|it| *it.1 == ready).map(|(&address, _)| address.clone()).collect();
        Subset { addresses: those(true), not_ready_addresses: those(false), ports }
    };
    by_members.into_iter().map(subset).collect()
}
