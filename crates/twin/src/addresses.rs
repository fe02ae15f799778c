//! Gives each node a /24 for its new pods, in which no other node or pod has an address.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::ops::Range;

use coracle_model::json::Json;
use coracle_model::{Imported, Resource, Text};

use crate::copying::PodAddress;
use crate::draft::Draft;

/// The /24s of 10.128.0.0/9, where simulated nodes have their pods.
const SPARE_BLOCKS: Range<u32> = block_of(Ipv4Addr::new(10, 128, 0, 0))..block_of(Ipv4Addr::new(11, 0, 0, 0));

const fn block_of(address: Ipv4Addr) -> u32 {
    address.to_bits() >> 8
}

/// Returns the addresses that the nodes which are launched later must keep clear of.
pub fn assign(draft: &mut Draft, pods: &[PodAddress]) -> BTreeSet<Ipv4Addr> {
    let nodes = Vec::from_iter(draft.all(Resource::NODES).into_iter().map(|node| (node.to_value(), node)));
    let listed = nodes.iter().flat_map(|(manifest, _)| manifest["status"]["addresses"].items());
    let mut taken = BTreeSet::<Ipv4Addr>::from_iter(listed.filter_map(|it| it["address"].text().parse().ok()));
    // The one node whose pods have addresses in each block. Nothing where others have some too.
    let mut users = BTreeMap::<u32, Option<&Text>>::from_iter(taken.iter().map(|it| (block_of(*it), None)));
    for (node, address) in pods {
        users.entry(block_of(*address)).or_insert(Some(node)).take_if(|user| *user != node);
        taken.insert(*address);
    }
    let mut homeless = Vec::new();
    for (manifest, node) in &nodes {
        let own = wide_range(manifest["spec"]["podCIDR"].text());
        let own = own.filter(|start| *users.entry(block_of(*start)).or_insert(Some(node.name())) == Some(node.name()));
        if own.is_none() || !manifest["metadata"]["annotations"][Imported::POD_RANGE].is_null() {
            homeless.push(node);
        }
        taken.extend(own);
    }
    for (node, block) in homeless.into_iter().zip(SPARE_BLOCKS.filter(|block| !users.contains_key(block))) {
        let start = Ipv4Addr::from_bits(block << 8);
        draft.edit(&node.key, |it| it.at("metadata").at("annotations").set(Imported::POD_RANGE, format!("{start}/24")));
        taken.insert(start);
    }
    // Simulated nodes use no other network.
    taken.retain(|address| address.octets()[0] == 10);
    taken
}

/// The start of an IPv4 range that holds a /24.
fn wide_range(cidr: &str) -> Option<Ipv4Addr> {
    let (start, length) = cidr.split_once('/')?;
    start.parse().ok().filter(|_| length.parse().is_ok_and(|length: u8| length <= 24))
}
