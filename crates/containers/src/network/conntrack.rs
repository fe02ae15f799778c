//! Forgets UDP flows whose translation is out of date, which a client that keeps sending would never leave.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddrV4;

use netlink_bindings::conntrack::{IterableTupleAttrs, Nfgenmsg, PushConntrackAttrs, Request};

use super::error::unless_absent;
use super::netlink::{Messages, Socket};
use super::rules::{Protocol, Translations};

const DELETE: u16 = (libc::NFNL_SUBSYS_CTNETLINK as u16) << 8 | 2;

pub struct Flow {
    client: SocketAddrV4,
    front: SocketAddrV4,
    backend: SocketAddrV4,
}

pub fn forget_stale(socket: &mut Socket, before: &Translations, after: &Translations) -> io::Result<()> {
    let fronts = before.keys().chain(after.keys());
    let changed: BTreeSet<_> = fronts.filter(|front| before.get(front) != after.get(front)).collect();
    if changed.is_empty() {
        return Ok(());
    }
    let is_current = |flow: &Flow| after.get(&flow.front).is_some_and(|backends| backends.contains(&flow.backend));
    let mut removals = Messages::default();
    for flow in udp_flows(socket)?.iter().filter(|flow| changed.contains(&flow.front) && !is_current(flow)) {
        let mut request = ipv4().as_slice().to_vec();
        let addresses = PushConntrackAttrs::new(&mut request).nested_tuple_orig().nested_tuple_ip();
        let tuple = addresses.push_ip_v4_src(*flow.client.ip()).push_ip_v4_dst(*flow.front.ip()).end_nested();
        let ports = tuple.nested_tuple_proto().push_proto_num(Protocol::Udp as u8);
        drop(ports.push_proto_src_port(flow.client.port()).push_proto_dst_port(flow.front.port()));
        removals.push_raw(DELETE, 0, &request);
    }
    if removals.is_empty() { Ok(()) } else { unless_absent(socket.exchange(&removals, |_| ())) }
}

pub fn udp_flows(socket: &mut Socket) -> io::Result<Vec<Flow>> {
    socket.query(&Request::new().op_get_dump(&ipv4()), |(_, flow)| {
        let (client, front) = udp_ends(flow.get_tuple_orig().ok()?)?;
        Some(Flow { client, front, backend: udp_ends(flow.get_tuple_reply().ok()?)?.0 })
    })
}

/// The source and the destination.
fn udp_ends(tuple: IterableTupleAttrs<'_>) -> Option<(SocketAddrV4, SocketAddrV4)> {
    let (addresses, ports) = (tuple.get_tuple_ip().ok()?, tuple.get_tuple_proto().ok()?);
    let source = SocketAddrV4::new(addresses.get_ip_v4_src().ok()?, ports.get_proto_src_port().ok()?);
    let destination = SocketAddrV4::new(addresses.get_ip_v4_dst().ok()?, ports.get_proto_dst_port().ok()?);
    (ports.get_proto_num().ok()? == Protocol::Udp as u8).then_some((source, destination))
}

fn ipv4() -> Nfgenmsg {
    Nfgenmsg { nfgen_family: libc::AF_INET as u8, ..Nfgenmsg::new() }
}
