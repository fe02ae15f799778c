//! The names that the cluster has, and their records.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use crate::network::services::{Catalog, Endpoint, Port, Service};
use crate::network::{DNS_ADDRESS, DOMAIN, range};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Record {
    Address(Ipv4Addr),
    Server { target: String, port: u16 },
    Pointer(String),
}

#[derive(Debug, PartialEq)]
pub enum Found {
    /// Of all types. A name that only has names below it has none.
    Records(BTreeSet<Record>),
    Alias(String),
    NoSuchName,
    /// It is for the host's resolvers.
    Elsewhere,
}

/// `name` has no final dot.
pub fn look_up(catalog: &Catalog, name: &str) -> Found {
    let name = name.to_ascii_lowercase();
    if let Some(reversed) = name.strip_suffix(".in-addr.arpa") {
        let address = reversed.parse().map(|it: Ipv4Addr| Ipv4Addr::from_bits(it.to_bits().swap_bytes()));
        return address.map_or(Found::Elsewhere, |address| names_of(catalog, address));
    }
    let Some(inner) = name.strip_suffix(DOMAIN).filter(|it| it.is_empty() || it.ends_with('.')) else {
        return Found::Elsewhere;
    };
    match inner.split_terminator('.').collect::<Vec<_>>()[..] {
        [] | ["svc" | "pod"] => Found::Records(BTreeSet::new()),
        [namespace, "svc" | "pod"] if catalog.has_any_in(namespace) => Found::Records(BTreeSet::new()),
        [dashed, _, "pod"] => any_of(dashed.replace('-', ".").parse().map(Record::Address)),
        [ref below @ .., service, namespace, "svc"] => match catalog.get(namespace, service) {
            Some(found) => within(found, &format!("{service}.{namespace}.svc.{DOMAIN}"), below),
            // Proxies are often told to resolve by this name.
            None if inner == "kube-dns.kube-system.svc." => any_of([Record::Address(DNS_ADDRESS)]),
            None => Found::NoSuchName,
        },
        _ => Found::NoSuchName,
    }
}

/// `below` is the labels before the Service's own name.
fn within(service: &Service, name: &str, below: &[&str]) -> Found {
    let ready = || service.endpoints.iter().filter(|endpoint| endpoint.is_ready);
    let servers = |port: &Port| match service.cluster_ip {
        Some(_) => vec![Record::Server { target: name.into(), port: port.port }],
        None => {
            let target = |endpoint| format!("{}.{name}", hostname(endpoint));
            ready()
                .filter_map(|it| Some(Record::Server { target: target(it), port: it.behind(port)?.port() }))
                .collect()
        }
    };
    let is = |label: &str, word: &str| label.strip_prefix('_') == Some(word);
    let ports_for = |label| service.ports.iter().filter(move |port| is(label, &port.protocol.to_string()));
    match (&service.external_name, below) {
        (Some(target), []) => Found::Alias(target.trim_end_matches('.').into()),
        (None, []) => {
            let addresses = service.cluster_ip.map_or_else(|| ready().map(|it| it.address).collect(), |it| vec![it]);
            any_of(addresses.into_iter().map(Record::Address).chain(service.ports.iter().flat_map(servers)))
        }
        (None, [protocol]) if ports_for(protocol).next().is_some() => Found::Records(BTreeSet::new()),
        (None, [host]) => any_of(ready().filter(|it| hostname(it) == *host).map(|it| Record::Address(it.address))),
        (None, [port, protocol]) => any_of(ports_for(protocol).filter(|it| is(port, &it.name)).flat_map(servers)),
        _ => Found::NoSuchName,
    }
}

fn names_of(catalog: &Catalog, address: Ipv4Addr) -> Found {
    let mut names = Vec::new();
    for (key, service) in catalog.with_address(address) {
        let name = format!("{}.{}.svc.{DOMAIN}", key.name, key.namespace);
        let endpoints = service.endpoints.iter().filter(|it| it.is_ready && it.address == address);
        names.extend(endpoints.map(|it| (it.hostname.is_empty(), format!("{}.{name}", hostname(it)))));
        names.extend((service.cluster_ip == Some(address)).then_some((false, name)));
    }
    // Programs take the first name for the pod's own, so a name that it was given stands alone.
    let has_given_name = names.iter().any(|(is_made_up, _)| !is_made_up);
    names.retain(|(is_made_up, _)| !(*is_made_up && has_given_name));
    if names.is_empty() && !range::SERVICES.contains(&address) && !catalog.range().contains(address) {
        return Found::Elsewhere;
    }
    any_of(names.into_iter().map(|(_, name)| Record::Pointer(name)))
}

fn hostname(endpoint: &Endpoint) -> String {
    if endpoint.hostname.is_empty() {
        endpoint.address.to_string().replace('.', "-")
    } else {
        endpoint.hostname.to_string()
    }
}

fn any_of(records: impl IntoIterator<Item = Record>) -> Found {
    let records: BTreeSet<_> = records.into_iter().collect();
    if records.is_empty() { Found::NoSuchName } else { Found::Records(records) }
}
