//! The addresses of nodes and pods. Each is handed out in turn, so that none is used again soon after its release.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::ops::Range;

/// The last bytes that a pod may have.
const HOSTS: Range<u32> = 2..255;
/// This many nodes have their own addresses in one /24.
const NODES_IN_A_ROW: u32 = 253;

/// Where the nodes of a runtime have their addresses, and the /24s of their pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddressPlan {
    pub first_node: Ipv4Addr,
    pub first_pod_range: Ipv4Addr,
    pub nodes: u32,
}

/// One node's /24 for pods, which decides the node's own address too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subnet {
    plan: AddressPlan,
    /// Its place in the plan.
    pub number: u32,
}

/// Which of all /24s a CIDR starts in.
fn block_of(cidr: &str) -> Option<u32> {
    Some(cidr.split_once('/')?.0.parse::<Ipv4Addr>().ok()?.to_bits() >> 8)
}

impl AddressPlan {
    fn blocks(self) -> Range<u32> {
        let first = self.first_pod_range.to_bits() >> 8;
        first..first + self.nodes
    }

    fn subnet(self, block: u32) -> Option<Subnet> {
        self.blocks().contains(&block).then(|| Subnet { plan: self, number: block - self.blocks().start })
    }

    /// Nothing for a range outside the plan.
    pub(crate) fn subnet_of(self, cidr: &str) -> Option<Subnet> {
        self.subnet(block_of(cidr)?)
    }
}

impl Subnet {
    /// That of a twin's node, which follows no plan.
    pub fn adopted(cidr: &str, address: Option<Ipv4Addr>) -> Option<Self> {
        let first = block_of(cidr)? << 8;
        let (first_node, first_pod_range) = (address.unwrap_or((first + 1).into()), first.into());
        Some(Self { plan: AddressPlan { first_node, first_pod_range, nodes: 1 }, number: 0 })
    }

    pub fn cidr(self) -> String {
        format!("{}/24", self.pod_address(0))
    }

    pub fn node_address(self) -> Ipv4Addr {
        let (row, place) = (self.number / NODES_IN_A_ROW, self.number % NODES_IN_A_ROW);
        Ipv4Addr::from_bits(self.plan.first_node.to_bits() + (row << 8) + place)
    }

    pub fn pod_address(self, host: u32) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.plan.first_pod_range.to_bits() + (self.number << 8) + host)
    }

    /// The inverse of [`Self::pod_address`].
    pub fn host_of(self, address: Ipv4Addr) -> Option<u32> {
        address.to_bits().checked_sub(self.pod_address(0).to_bits()).filter(|host| HOSTS.contains(host))
    }
}

/// The first free one of `numbers`, from `next` on and then from their start.
fn claim_in_turn(taken: &mut BTreeSet<u32>, numbers: Range<u32>, next: &mut u32) -> Option<u32> {
    let number = (*next..numbers.end).chain(numbers.start..*next).find(|&number| taken.insert(number))?;
    *next = number + 1;
    Some(number)
}

/// The pod ranges that nodes have, in whichever plan.
#[derive(Default)]
pub struct Subnets {
    taken: BTreeSet<u32>,
    /// By the first block of each plan.
    next: BTreeMap<u32, u32>,
}

impl Subnets {
    /// It passes over a subnet that would give its node or a pod one of the `foreign` addresses.
    pub fn claim(&mut self, plan: AddressPlan, foreign: &BTreeSet<Ipv4Addr>) -> Option<Subnet> {
        let blocks = plan.blocks();
        let next = self.next.entry(blocks.start).or_insert(blocks.start);
        let mut free = std::iter::from_fn(|| plan.subnet(claim_in_turn(&mut self.taken, blocks.clone(), next)?));
        free.find(|it| {
            !foreign.contains(&it.node_address())
                && foreign.range(it.pod_address(0)..=it.pod_address(255)).next().is_none()
        })
    }

    pub fn reserve(&mut self, cidr: &str) {
        self.taken.extend(block_of(cidr));
    }

    pub fn release(&mut self, cidr: &str) {
        if let Some(block) = block_of(cidr) {
            self.taken.remove(&block);
        }
    }
}

/// The last bytes of the addresses that one node's pods have.
pub struct Pool {
    taken: BTreeSet<u32>,
    next: u32,
}

impl Pool {
    pub fn of_hosts() -> Self {
        Self { next: HOSTS.start, taken: BTreeSet::new() }
    }

    pub fn claim(&mut self) -> Option<u32> {
        claim_in_turn(&mut self.taken, HOSTS, &mut self.next)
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
    use crate::simulated::ADDRESSES;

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
        let subnet = ADDRESSES.subnet_of("10.129.44.0/24").unwrap();
        assert_eq!((subnet.number, subnet.cidr()), (300, "10.129.44.0/24".into()));
        assert_eq!(subnet.node_address(), Ipv4Addr::new(10, 0, 1, 49));
        assert_eq!(["10.1.0.0/24", "192.168.0.0/24", "fd00::/64"].map(|cidr| ADDRESSES.subnet_of(cidr)), [None; 3]);
    }

    #[test]
    fn each_plan_hands_out_its_own_subnets_until_it_has_none() {
        let small = AddressPlan { first_node: [10, 9, 1, 1].into(), first_pod_range: [10, 9, 2, 0].into(), nodes: 2 };
        let mut subnets = Subnets::default();
        subnets.reserve("10.9.2.0/24");
        let claims = [small, ADDRESSES, small]
            .map(|plan| subnets.claim(plan, &BTreeSet::new()).map(Subnet::cidr).unwrap_or_default());
        assert_eq!(claims, ["10.9.3.0/24", "10.128.0.0/24", ""]);
    }
}
