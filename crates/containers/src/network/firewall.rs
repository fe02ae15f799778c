//! A cluster's rules on the host: its own table, and a way through firewalls that forward nothing, such as Docker's.

use std::io;

use netlink_bindings::nftables::{Nfgenmsg, Request};

use super::error::unless_absent;
use super::netlink::Socket;
use super::nftables::{Batch, Table};
use super::range::Range;
use super::rules::{Hook, Ruleset, Side, Step};

const IPV4: u8 = libc::NFPROTO_IPV4 as u8;

pub fn install(range: Range) -> io::Result<()> {
    Table::open(&range.name())?.update(|| own_rules(range))?;
    let mut socket = Socket::netfilter()?;
    let (link, note, present) = (range.name(), comment(range), exceptions(&mut socket, range)?);
    for chain in closed_chains(&mut socket)?.iter().filter(|chain| !present.iter().any(|(it, _)| it == *chain)) {
        let mut batch = Batch::new(chain.family, &chain.table);
        for direction in [Step::ArrivesBy(link.clone()), Step::LeavesBy(link.clone())] {
            batch.insert_rule(&chain.name, &vec![direction, Step::Accept], &note);
        }
        if let Err(error) = batch.commit(&mut socket) {
            let ChainName { table, name, .. } = chain;
            tracing::warn!(%error, "pods may not reach other machines: let {link} through the chain {name} of {table}");
        }
    }
    let legacy = std::fs::read_to_string("/proc/thread-self/net/ip_tables_names").unwrap_or_default();
    if legacy.lines().any(|table| table == "filter") {
        tracing::warn!("if pods cannot reach other machines, let {link} through the FORWARD chain of iptables-legacy");
    }
    Ok(())
}

pub fn remove(range: Range) -> io::Result<()> {
    let mut socket = Socket::netfilter()?;
    for (chain, handle) in exceptions(&mut socket, range)? {
        let mut batch = Batch::new(chain.family, &chain.table);
        batch.remove_rules(&chain.name, Some(handle));
        unless_absent(batch.commit(&mut socket))?;
    }
    let name = range.name();
    let mut batch = Batch::new(IPV4, &name);
    batch.remove_table();
    batch.commit(&mut socket)
}

/// Pods go out under the host's address, and nobody but the host comes in.
fn own_rules(range: Range) -> Ruleset {
    let mut ruleset = Ruleset::default();
    let (ours, elsewhere) = (Step::Within(Side::Source, range.net()), Step::Outside(Side::Destination, range.net()));
    ruleset.hook("postrouting", Hook::NatLeaving, vec![vec![ours, elsewhere, Step::Masquerade]]);
    let inward = Step::LeavesBy(range.name());
    let rules = vec![vec![inward.clone(), Step::Established, Step::Accept], vec![inward, Step::Drop]];
    ruleset.hook("forward", Hook::Forwarding, rules);
    ruleset
}

#[derive(PartialEq)]
struct ChainName {
    family: u8,
    table: String,
    name: String,
}

/// Those that drop whatever they do not accept, of the IPv4 packets that are forwarded.
fn closed_chains(socket: &mut Socket) -> io::Result<Vec<ChainName>> {
    socket.query(&Request::new().op_getchain_dump(&Nfgenmsg::new()), |(header, chain)| {
        let family = header.nfgen_family;
        let is_closed = [IPV4, libc::NFPROTO_INET as u8].contains(&family)
            && chain.get_hook().ok()?.get_num().ok()? == libc::NF_INET_FORWARD as u32
            && chain.get_policy().ok()? == libc::NF_DROP as u32;
        let (table, name) = (chain.get_table().ok()?.to_str().ok()?, chain.get_name().ok()?.to_str().ok()?);
        is_closed.then(|| ChainName { family, table: table.into(), name: name.into() })
    })
}

/// The rules that were put in others' chains, and their handles.
fn exceptions(socket: &mut Socket, range: Range) -> io::Result<Vec<(ChainName, u64)>> {
    let note = comment(range);
    socket.query(&Request::new().op_getrule_dump(&Nfgenmsg::new()), |(header, rule)| {
        rule.get_userdata().ok().filter(|it| *it == note)?;
        let (table, name) = (rule.get_table().ok()?.to_str().ok()?, rule.get_chain().ok()?.to_str().ok()?);
        let chain = ChainName { family: header.nfgen_family, table: table.into(), name: name.into() };
        Some((chain, rule.get_handle().ok()?))
    })
}

/// In the form that `nft` and `iptables` show: a type, a length and the text.
fn comment(range: Range) -> Vec<u8> {
    let text = format!("{}\0", range.name());
    [&[0, text.len() as u8], text.as_bytes()].concat()
}
