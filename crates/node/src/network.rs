//! The addresses of nodes and pods. Each is handed out in turn, so that none is used again soon after its release.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::ops::Range;

/// Clear of the Services' 10.96.0.0/12.
const FIRST_NODE: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 0);
const FIRST_POD: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 0);
const SUBNETS: Range<u32> = 0..1 << 15;
/// The last bytes that a node or a pod may have.
const HOSTS: Range<u32> = 2..255;

/// One node's /24 for pods, which decides the node's own address too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subnet(pub u32);

impl Subnet {
    /// Nothing for a range outside those that are handed out here.
    pub fn of_cidr(cidr: &str) -> Option<Self> {
        let first: Ipv4Addr = cidr.split_once('/')?.0.parse().ok()?;
        Some(first.to_bits().checked_sub(FIRST_POD.to_bits())? >> 8).filter(|it| SUBNETS.contains(it)).map(Self)
    }

    pub fn cidr(self) -> String {
        format!("{}/24", self.pod_address(0))
    }

    pub fn node_address(self) -> Ipv4Addr {
        let width = HOSTS.end - HOSTS.start;
        Ipv4Addr::from_bits(FIRST_NODE.to_bits() + ((self.0 / width) << 8) + HOSTS.start + self.0 % width)
    }

    pub fn pod_address(self, host: u32) -> Ipv4Addr {
        Ipv4Addr::from_bits(FIRST_POD.to_bits() + (self.0 << 8) + host)
    }

    /// The inverse of [`Self::pod_address`].
    pub fn host_of(self, address: Ipv4Addr) -> Option<u32> {
        address.to_bits().checked_sub(self.pod_address(0).to_bits()).filter(|host| HOSTS.contains(host))
    }
}

pub struct Pool {
    numbers: Range<u32>,
    taken: BTreeSet<u32>,
    next: u32,
}

impl Pool {
    pub fn of_subnets() -> Self {
        Self { next: SUBNETS.start, numbers: SUBNETS, taken: BTreeSet::new() }
    }

    pub fn of_hosts() -> Self {
        Self { next: HOSTS.start, numbers: HOSTS, taken: BTreeSet::new() }
    }

    pub fn claim(&mut self) -> Option<u32> {
        let mut in_turn = (self.next..self.numbers.end).chain(self.numbers.start..self.next);
        let number = in_turn.find(|&number| self.taken.insert(number))?;
        self.next = number + 1;
        Some(number)
    }

    pub fn reserve(&mut self, number: u32) {
        self.taken.insert(number);
    }

    pub fn release(&mut self, number: u32) {
        self.taken.remove(&number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_number_comes_round_last() {
        let mut pool = Pool::of_hosts();
        assert_eq!(pool.claim(), Some(2));
        pool.release(2);
        pool.reserve(3);
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| pool.claim())), Vec::from_iter((4..255).chain([2])));
    }

    #[test]
    fn a_subnet_is_read_back_from_its_cidr() {
        assert_eq!((Subnet(300).cidr(), Subnet(300).node_address()), ("10.129.44.0/24".into(), [10, 0, 1, 49].into()));
        assert_eq!(Subnet::of_cidr("10.129.44.0/24"), Some(Subnet(300)));
        assert_eq!(["10.1.0.0/24", "192.168.0.0/24", "fd00::/64"].map(Subnet::of_cidr), [None; 3]);
    }
}
