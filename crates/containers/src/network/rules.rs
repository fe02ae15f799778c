//! What a table of nftables should hold, as plain data.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::RangeInclusive;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Tcp = 6,
    Udp = 17,
    Sctp = 132,
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
            Self::Sctp => "sctp",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Source,
    Destination,
}

/// A rule ends at the first test that fails.
pub type Rule = Vec<Step>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Within(Side, Ipv4Net),
    Outside(Side, Ipv4Net),
    InSet(Side, String),
    Carries(Protocol),
    /// The destination port. It must follow [`Self::Carries`].
    Ports(RangeInclusive<u16>),
    ArrivesBy(String),
    LeavesBy(String),
    /// It belongs to a connection that was let through, or is an error about one.
    Established,
    /// Holds by chance.
    OneIn(u32),
    Marked,

    /// Asks for [`Self::Masquerade`], which can only happen after routing.
    Mark,
    /// Puts the source in a [`Set::Recent`].
    Remember(String),

    Dnat(SocketAddrV4),
    Masquerade,
    /// With a reset for TCP, and otherwise "port unreachable".
    Refuse(Protocol),
    Accept,
    Drop,
    Goto(String),
}

impl Step {
    pub fn source(address: Ipv4Addr) -> Self {
        Self::Within(Side::Source, address.into())
    }

    pub fn destination(address: Ipv4Addr) -> Self {
        Self::Within(Side::Destination, address.into())
    }
}

/// Where the kernel enters a chain. A packet that is accepted in one still passes the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    /// The first packet of a connection from elsewhere.
    NatArriving,
    /// The first packet of a connection from this namespace.
    NatStarting,
    /// The first packet of any connection, after routing.
    NatLeaving,
    Arriving,
    /// It sees the translated destination and the original source.
    Forwarding,
    Leaving,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Chain {
    /// The same for as long as the chain exists.
    pub hook: Option<Hook>,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Set {
    Fixed(BTreeSet<Ipv4Addr>),
    /// The kernel fills it, and forgets an address after so many seconds. Its name must change with them.
    Recent(u32),
}

/// For each address that is translated, where it may lead.
pub type Translations = BTreeMap<SocketAddrV4, BTreeSet<SocketAddrV4>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ruleset {
    pub chains: BTreeMap<String, Chain>,
    pub sets: BTreeMap<String, Set>,
    /// A UDP flow never closes, so it has to be forgotten when its translation ends.
    pub udp: Translations,
}

/// The chain of [`Ruleset::translating`] that looks at each new connection's destination.
const FRONTENDS: &str = "frontends";

impl Ruleset {
    /// One that takes [`Self::add_frontend`], and masquerades what is marked.
    pub fn translating() -> Self {
        let mut ruleset = Self::default();
        ruleset.add_chain(FRONTENDS, Vec::new());
        ruleset.hook("prerouting", Hook::NatArriving, vec![vec![Step::Goto(FRONTENDS.into())]]);
        ruleset.hook("output", Hook::NatStarting, vec![vec![Step::Goto(FRONTENDS.into())]]);
        ruleset.hook("postrouting", Hook::NatLeaving, vec![vec![Step::Marked, Step::Masquerade]]);
        ruleset
    }

    pub fn hook(&mut self, name: &str, hook: Hook, rules: Vec<Rule>) {
        self.chains.insert(name.into(), Chain { hook: Some(hook), rules });
    }

    /// Returns the step that leads to it.
    pub fn add_chain(&mut self, name: &str, rules: Vec<Rule>) -> Step {
        self.chains.insert(name.into(), Chain { hook: None, rules });
        Step::Goto(name.into())
    }

    /// Sends connections for `front` on to `then`, which leads to one of `backends`.
    pub fn add_frontend(&mut self, protocol: Protocol, front: SocketAddrV4, then: Step, backends: &[SocketAddrV4]) {
        let ports = Step::Ports(front.port()..=front.port());
        let rule = vec![Step::destination(*front.ip()), Step::Carries(protocol), ports, then];
        self.chains.entry(FRONTENDS.into()).or_default().rules.push(rule);
        if protocol == Protocol::Udp {
            self.udp.entry(front).or_default().extend(backends);
        }
    }
}

/// The end of every translation. A pod that reaches itself must see another source, or it would answer directly.
pub fn deliver(protocol: Protocol, backend: SocketAddrV4) -> Vec<Rule> {
    vec![vec![Step::source(*backend.ip()), Step::Mark], vec![Step::Carries(protocol), Step::Dnat(backend)]]
}
