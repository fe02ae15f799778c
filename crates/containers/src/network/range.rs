//! The /16 that holds a cluster's local addresses, and its layout.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddrV4};

use ipnet::Ipv4Net;

pub const SERVICES: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 96, 0, 0), 12);

/// In a.b.0.0/16, the host is a.b.0.1 and the hub a.b.0.2. Node N is a.b.1.N, with a.b.(N+1).0/24 for its pods, and
/// load balancers have a.b.255.0/24.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range(u8, u8);

impl Range {
    pub const MAX_NODES: u8 = 253;

    pub fn net(self) -> Ipv4Net {
        Ipv4Net::new_assert(self.address(0, 0), 16)
    }

    pub fn contains(self, address: Ipv4Addr) -> bool {
        self.net().contains(&address)
    }

    /// Where pods reach the host.
    pub fn host(self) -> Ipv4Addr {
        self.address(0, 1)
    }

    /// The address and the pods' range of the node `number`, which counts from 1.
    pub fn node(self, number: u8) -> Option<(Ipv4Addr, Ipv4Net)> {
        (1..=Self::MAX_NODES).contains(&number).then(|| (self.address(1, number), self.subnet(number + 1)))
    }

    pub fn load_balancers(self) -> Ipv4Net {
        self.subnet(255)
    }

    pub(super) fn hub(self) -> Ipv4Addr {
        self.address(0, 2)
    }

    pub(super) fn api(self) -> SocketAddrV4 {
        SocketAddrV4::new(self.hub(), 6443)
    }

    /// The name of the host's link and table.
    pub(super) fn name(self) -> String {
        format!("coracle-{}-{}", self.0, self.1)
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let net: Ipv4Net = text.trim().parse().ok()?;
        let [a, b, ..] = net.addr().octets();
        Some(Self(a, b)).filter(|range| range.net() == net)
    }

    /// All that a cluster may have, the best first. They are clear of Services and of simulated nodes and pods. Within
    /// each block `seed` says where to begin, so that a new cluster seldom takes the range of one that is stopped.
    pub(super) fn candidates(seed: usize) -> impl Iterator<Item = Self> {
        let blocks = [(10, 1..96), (10, 112..128), (172, 16..32), (100, 64..128), (198, 18..20)];
        blocks.into_iter().flat_map(move |(a, block)| {
            let length = block.len();
            block.cycle().skip(seed % length).take(length).map(move |b| Self(a, b))
        })
    }

    pub(super) fn overlaps(self, other: Ipv4Net) -> bool {
        self.net().contains(&other) || other.contains(&self.net())
    }

    fn address(self, c: u8, d: u8) -> Ipv4Addr {
        Ipv4Addr::new(self.0, self.1, c, d)
    }

    fn subnet(self, c: u8) -> Ipv4Net {
        Ipv4Net::new_assert(self.address(c, 0), 24)
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.net().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_candidate_touches_services_or_simulated_nodes() {
        let reserved = [SERVICES, "10.0.0.0/16".parse().unwrap(), "10.128.0.0/9".parse().unwrap()];
        assert_eq!(Range::candidates(usize::MAX).count(), 193);
        for range in Range::candidates(7) {
            assert!(!reserved.iter().any(|&it| range.overlaps(it)), "{range}");
            assert!(range.name().len() < libc::IFNAMSIZ);
            assert_eq!(Range::parse(&format!("{range}\r\n")), Some(range));
        }
    }

    #[test]
    fn the_last_node_ends_below_the_load_balancers() {
        let range = Range::parse("10.7.0.0/16").unwrap();
        assert_eq!(range.node(253), Some((Ipv4Addr::new(10, 7, 1, 253), "10.7.254.0/24".parse().unwrap())));
        assert_eq!([0, 254, 255].map(|number| range.node(number)), [None; 3]);
        assert_eq!(["10.7.0.0/24", "10.7.1.0/16", ""].map(Range::parse), [None; 3]);
    }
}
