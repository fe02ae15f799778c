//! Follows the first packet of a connection through a ruleset, as the kernel would.

use std::net::{Ipv4Addr, SocketAddrV4};

use crate::network::rules::{Hook, Protocol, Ruleset, Set, Side, Step};

#[derive(Clone, Copy)]
struct Packet {
    protocol: Protocol,
    from: Ipv4Addr,
    to: SocketAddrV4,
    is_marked: bool,
}

/// Every way in which it may end, joined by " | ". `connection` is such as `tcp 10.7.2.2 10.96.0.5:80`.
pub fn trace(ruleset: &Ruleset, hook: Hook, connection: &str) -> String {
    let [protocol, from, to] = connection.split(' ').collect::<Vec<_>>()[..] else { panic!("{connection}") };
    let protocol = if protocol == "tcp" { Protocol::Tcp } else { Protocol::Udp };
    let packet = Packet { protocol, from: from.parse().unwrap(), to: to.parse().unwrap(), is_marked: false };
    let entered = ruleset.chains.iter().filter(|(_, chain)| chain.hook == Some(hook));
    let ends: Vec<_> = entered.flat_map(|(name, _)| run(ruleset, name, packet)).collect();
    if ends.is_empty() { "passes".into() } else { ends.join(" | ") }
}

fn run(ruleset: &Ruleset, chain: &str, mut packet: Packet) -> Vec<String> {
    let (mut ends, Packet { from, to, protocol, .. }) = (Vec::new(), packet);
    let address = |side: &Side| if *side == Side::Source { from } else { *to.ip() };
    for rule in &ruleset.chains[chain].rules {
        let mut is_certain = true;
        for step in rule {
            let end = match step {
                Step::Within(side, net) if net.contains(&address(side)) => continue,
                Step::Outside(side, net) if !net.contains(&address(side)) => continue,
                Step::InSet(side, name) if matches!(&ruleset.sets[name], Set::Fixed(it) if it.contains(&address(side))) =>
                {
                    continue;
                }
                Step::Carries(it) if *it == protocol => continue,
                Step::Ports(ports) if ports.contains(&to.port()) => continue,
                Step::Remember(_) => continue,
                Step::OneIn(_) => {
                    is_certain = false;
                    continue;
                }
                Step::Mark => {
                    packet.is_marked = true;
                    continue;
                }
                Step::Dnat(to) => vec![format!("{to}{}", if packet.is_marked { " masqueraded" } else { "" })],
                Step::Refuse(_) => vec!["refused".into()],
                Step::Drop => vec!["dropped".into()],
                Step::Accept => Vec::new(),
                Step::Goto(next) => run(ruleset, next, packet),
                _ => break,
            };
            ends.extend(end);
            if is_certain {
                return ends;
            }
        }
    }
    ends
}
