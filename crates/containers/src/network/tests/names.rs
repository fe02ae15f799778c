//! What the nameserver answers.

use std::future::ready;
use std::net::Ipv4Addr;

use futures_util::FutureExt;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use simple_dns::rdata::{A, RData};
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, ResourceRecord, TYPE};

use super::catalog;
use crate::network::dns::reply::{self, Transport};
use crate::network::dns::zone::look_up;
use crate::network::services::Catalog;

pub fn query(name: &str, kind: TYPE) -> Vec<u8> {
    let mut query = Packet::new_query(7);
    query.questions.push(Question::new(Name::new_unchecked(name), kind.into(), CLASS::IN.into(), false));
    query.build_bytes_vec().unwrap()
}

/// As a resolver that knows only `example.com`, and is otherwise silent.
pub fn resolve(query: &[u8]) -> Option<Vec<u8>> {
    let mut reply = Packet::parse(query).ok()?.into_reply();
    let name = Some(reply.questions[0].qname.clone()).filter(|name| name.to_string() == "example.com")?;
    reply.answers.push(ResourceRecord::new(name, CLASS::IN, 9, RData::A(A::from(Ipv4Addr::new(192, 0, 2, 80)))));
    reply.build_bytes_vec().ok()
}

/// The code, and then the answers and the additional records.
pub fn summary(reply: &[u8]) -> String {
    let reply = Packet::parse(reply).unwrap();
    let records = reply.answers.iter().chain(&reply.additional_records).map(|record| match &record.rdata {
        RData::A(a) => format!(" {}", Ipv4Addr::from_bits(a.address)),
        RData::SRV(server) => format!(" {}:{}", server.target, server.port),
        RData::PTR(name) => format!(" {}", name.0),
        RData::CNAME(name) => format!(" {}", name.0),
        other => panic!("{other:?}"),
    });
    format!("{:?}{}", reply.rcode(), records.collect::<String>()).replace(".default.svc.cluster.local", "~")
}

fn answer(catalog: &Catalog, query: &[u8], transport: Transport) -> Option<Vec<u8>> {
    reply::to(query, transport, |name| look_up(catalog, name), |query| ready(resolve(&query))).now_or_never().unwrap()
}

fn zone() -> Catalog {
    let slice = "ports: [{name: sql, port: 5433}], endpoints: [{addresses: [10.7.2.2], hostname: db-0},
        {addresses: [10.7.2.3]}, {addresses: [10.7.2.4], hostname: db-2, conditions: {ready: false}}]";
    let alias = |target: &str| format!("spec: {{type: ExternalName, externalName: {target}}}");
    catalog(&[
        (
            "web",
            "spec: {clusterIP: 10.96.0.5, ports: [{name: http, port: 80}]}",
            "endpoints: [{addresses: [10.7.2.2]}]",
        ),
        ("db", "spec: {clusterIP: None, ports: [{name: sql, port: 5432}]}", slice),
        ("empty", "spec: {clusterIP: None}", "endpoints: null"),
        ("out", &alias("example.com."), ""),
        ("lost", &alias("example.org"), ""),
        ("in", &alias("web.default.svc.cluster.local"), ""),
        ("loop", &alias("loop.default.svc.cluster.local"), ""),
    ])
}

#[test]
fn names_have_the_records_of_the_specification() {
    let catalog = zone();
    for (name, kind, expected) in [
        ("WEB~", TYPE::A, "NoError 10.96.0.5"),
        ("web~", TYPE::AAAA, "NoError"),
        ("_http._tcp.web~", TYPE::SRV, "NoError web~:80 10.96.0.5"),
        ("_http._udp.web~", TYPE::SRV, "NameError"),
        ("_tcp.web~", TYPE::SRV, "NoError"),
        ("db~", TYPE::A, "NoError 10.7.2.2 10.7.2.3"),
        ("db-0.db~", TYPE::A, "NoError 10.7.2.2"),
        ("db-2.db~", TYPE::A, "NameError"),
        ("_sql._tcp.db~", TYPE::SRV, "NoError 10-7-2-3.db~:5433 db-0.db~:5433 10.7.2.3 10.7.2.2"),
        ("empty~", TYPE::A, "NameError"),
        ("web.default~", TYPE::A, "NameError"),
        ("example.com.svc.cluster.local", TYPE::A, "NameError"),
        ("default.svc.cluster.local", TYPE::A, "NoError"),
        ("cluster.local", TYPE::A, "NoError"),
        ("10-7-2-9.default.pod.cluster.local", TYPE::A, "NoError 10.7.2.9"),
        ("10-7-2.default.pod.cluster.local", TYPE::A, "NameError"),
        ("kube-dns.kube-system.svc.cluster.local", TYPE::A, "NoError 10.96.0.10"),
        ("5.0.96.10.in-addr.arpa", TYPE::PTR, "NoError web~"),
        ("2.2.7.10.in-addr.arpa", TYPE::PTR, "NoError db-0.db~"),
        ("9.2.7.10.in-addr.arpa", TYPE::PTR, "NameError"),
        ("9.2.0.192.in-addr.arpa", TYPE::PTR, "ServerFailure"),
        ("out~", TYPE::A, "NoError example.com 192.0.2.80"),
        ("out~", TYPE::CNAME, "NoError example.com"),
        ("lost~", TYPE::A, "NoError example.org"),
        ("in~", TYPE::A, "NoError web~ 10.96.0.5"),
        ("loop~", TYPE::A, "ServerFailure"),
        ("example.com", TYPE::A, "NoError 192.0.2.80"),
        ("mycluster.local", TYPE::A, "ServerFailure"),
    ] {
        let query = query(&name.replace('~', ".default.svc.cluster.local"), kind);
        assert_eq!(summary(&answer(&catalog, &query, Transport::Udp).unwrap()), expected, "{name} {kind:?}");
    }
}

#[test]
fn a_long_answer_is_cut_over_udp_and_whole_over_tcp() {
    let endpoints: String = (1..=100).map(|number| format!("{{addresses: [10.7.2.{number}]}},")).collect();
    let catalog = catalog(&[("db", "spec: {clusterIP: None}", &format!("endpoints: [{endpoints}]"))]);
    let query = query("db.default.svc.cluster.local", TYPE::A);
    let [udp, tcp] = [Transport::Udp, Transport::Tcp].map(|it| answer(&catalog, &query, it).unwrap());
    assert!(udp.len() <= 512 && Packet::parse(&udp).unwrap().has_flags(PacketFlag::TRUNCATION));
    assert_eq!(Packet::parse(&tcp).unwrap().answers.len(), 100);
}

#[test]
fn a_damaged_query_gets_its_own_id_back_or_nothing() {
    let (catalog, mut chance) = (zone(), StdRng::seed_from_u64(1));
    for _ in 0..5000 {
        let mut query = query("_sql._tcp.db.default.svc.cluster.local", TYPE::SRV);
        let place = chance.random_range(0..query.len());
        query[place] = chance.random();
        query.truncate(chance.random_range(0..query.len() * 4));
        assert!(answer(&catalog, &query, Transport::Udp).is_none_or(|reply| reply[..2] == query[..2]));
    }
}
