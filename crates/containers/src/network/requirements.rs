//! Tries everything that the network needs, in a namespace that is then thrown away.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use netlink_bindings::nftables::{Nfgenmsg, Request};

use super::conntrack;
use super::error::{Error, Result};
use super::links::Links;
use super::namespace::{CURRENT, in_new_namespace};
use super::netlink::Socket;
use super::nftables::Table;
use super::rules::{Protocol, Ruleset, Set, Step};

/// Says which privilege or kernel feature is missing.
pub fn check() -> Result<()> {
    in_new_namespace(|| Ok(check_kernel())).map_err(need("root, or CAP_SYS_ADMIN, to make network namespaces"))??;
    let tables = Request::new().op_gettable_dump(&Nfgenmsg::new());
    let read = Socket::netfilter().and_then(|mut socket| socket.call(&tables));
    read.map_err(need("CAP_NET_ADMIN over the network namespace in which coracle runs"))
}

fn check_kernel() -> Result<()> {
    let mut links = Links::of_new_router().map_err(need("CAP_NET_ADMIN and a writable /proc/sys/net"))?;
    let pair = File::open(CURRENT).and_then(|namespace| links.add_pair("trial", None, &namespace));
    pair.map_err(need("a kernel with veth links (the module veth)"))?;

    let table = Table::open("trial").and_then(|table| table.update(Ruleset::default).map(|()| table));
    let table = table.map_err(need("a kernel with nftables (the module nf_tables)"))?;
    let front = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 1);
    let trials = [
        (Step::Dnat(front), "NAT in nftables (the modules nft_chain_nat, nft_nat and nft_masq)"),
        (Step::Established, "connection tracking in nftables (the module nft_ct)"),
        (Step::OneIn(2), "random numbers in nftables (the module nft_numgen)"),
        (Step::Refuse(Protocol::Tcp), "Linux 5.9 or later, with the module nft_reject_ipv4"),
        (Step::Remember("recent".into()), "dynamic sets in nftables"),
    ];
    let mut ruleset = Ruleset::translating();
    ruleset.sets.insert("recent".into(), Set::Recent(1));
    for (step, what) in trials {
        ruleset.add_frontend(Protocol::Tcp, front, step, &[]);
        table.update(|| ruleset.clone()).map_err(need(what))?;
    }
    let flows = Socket::netfilter().and_then(|mut socket| conntrack::udp_flows(&mut socket));
    flows.map(drop).map_err(need("a kernel that lists connections (the module nf_conntrack_netlink)"))
}

fn need(what: &'static str) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Missing { what, cause }
}
