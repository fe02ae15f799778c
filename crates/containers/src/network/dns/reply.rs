//! From the bytes of a query to the bytes of its reply.

use simple_dns::rdata::{A, CNAME, OPT, PTR, RData, SOA, SRV};
use simple_dns::{CLASS, Name, OPCODE, Packet, PacketFlag, Question, RCODE, ResourceRecord, header_buffer};

use super::zone::{Found, Record};
use crate::network::DOMAIN;

/// In seconds, also for names that do not exist.
const TTL: u32 = 5;
/// Longer chains of ExternalNames are taken for loops.
const MOST_ALIASES: usize = 8;
/// What a client takes over UDP unless it says more.
const CLASSIC_SIZE: u16 = 512;

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Udp,
    Tcp,
}

/// Nothing for what is no query. `forward` asks the host's resolvers.
pub async fn to<F: Future<Output = Option<Vec<u8>>>>(
    bytes: &[u8],
    transport: Transport,
    look_up: impl Fn(&str) -> Found,
    forward: impl Fn(Vec<u8>) -> F,
) -> Option<Vec<u8>> {
    const HEADER_SIZE: usize = 12;
    if bytes.len() < HEADER_SIZE || header_buffer::has_flags(bytes, PacketFlag::RESPONSE).ok()? {
        return None;
    }
    let mut reply = Packet::new_reply(header_buffer::id(bytes).ok()?);
    let Ok(query) = Packet::parse(bytes) else { return finish(reply, RCODE::FormatError, CLASSIC_SIZE) };
    let limit = match transport {
        Transport::Udp => query.opt().map_or(0, |opt| opt.udp_packet_size).max(CLASSIC_SIZE),
        Transport::Tcp => u16::MAX,
    };
    reply.set_flags(PacketFlag::RECURSION_AVAILABLE);
    if query.has_flags(PacketFlag::RECURSION_DESIRED) {
        reply.set_flags(PacketFlag::RECURSION_DESIRED);
    }
    *reply.opt_mut() = query.opt().map(|_| OPT { opt_codes: Vec::new(), udp_packet_size: limit, version: 0 });
    let ([question], OPCODE::StandardQuery) = (&query.questions[..], query.opcode()) else {
        return finish(reply, RCODE::NotImplemented, limit);
    };
    reply.questions.push(question.clone());

    let mut name = question.qname.clone();
    for _ in 0..MOST_ALIASES {
        let code = match look_up(&name.to_string()) {
            Found::Alias(target) => {
                let target = owned(&target);
                reply.answers.push(record(name, RData::CNAME(CNAME(target.clone()))));
                name = target;
                if question.qtype != simple_dns::TYPE::CNAME.into() {
                    continue;
                }
                RCODE::NoError
            }
            Found::Elsewhere if reply.answers.is_empty() => {
                return forward(bytes.to_vec()).await.or_else(|| finish(reply, RCODE::ServerFailure, limit));
            }
            // Clients do not follow an alias themselves. Where no resolver answers, they get the alias alone.
            Found::Elsewhere => {
                let mut onward = query.clone();
                onward.questions = vec![Question { qname: name, ..question.clone() }];
                let answer = forward(onward.build_bytes_vec().ok()?).await.unwrap_or_default();
                if let Ok(answer) = Packet::parse(&answer) {
                    if answer.has_flags(PacketFlag::TRUNCATION) {
                        reply.set_flags(PacketFlag::TRUNCATION);
                    }
                    reply.answers.extend(answer.answers.into_iter().map(ResourceRecord::into_owned));
                }
                RCODE::NoError
            }
            Found::NoSuchName => RCODE::NameError,
            Found::Records(records) => {
                for found in &records {
                    add(&mut reply, question, record(name.clone(), data(found)), &look_up);
                }
                RCODE::NoError
            }
        };
        reply.set_flags(PacketFlag::AUTHORITATIVE_ANSWER);
        if reply.answers.is_empty() {
            reply.name_servers.push(authority());
        }
        return finish(reply, code, limit);
    }
    reply.answers.clear();
    finish(reply, RCODE::ServerFailure, limit)
}

/// Adds it if it was asked for, with the addresses of a server.
fn add<'a>(reply: &mut Packet<'a>, question: &Question, found: ResourceRecord<'a>, look_up: impl Fn(&str) -> Found) {
    if !found.match_qtype(question.qtype) {
        return;
    }
    if let RData::SRV(SRV { target, .. }) = &found.rdata
        && !reply.additional_records.iter().any(|known| known.name == *target)
        && let Found::Records(records) = look_up(&target.to_string())
    {
        let addresses = records.iter().filter(|it| matches!(it, Record::Address(_)));
        reply.additional_records.extend(addresses.map(|address| record(target.clone(), data(address))));
    }
    reply.answers.push(found);
}

/// What does not fit is left out, and the client is told to ask again over TCP.
fn finish(mut reply: Packet, code: RCODE, limit: u16) -> Option<Vec<u8>> {
    *reply.rcode_mut() = code;
    loop {
        let bytes = reply.build_bytes_vec_compressed().ok()?;
        if bytes.len() <= limit.into() || reply.answers.is_empty() {
            return Some(bytes);
        }
        if std::mem::take(&mut reply.additional_records).is_empty() {
            reply.set_flags(PacketFlag::TRUNCATION);
            reply.answers.truncate(reply.answers.len() * usize::from(limit) / bytes.len());
        }
    }
}

fn data(record: &Record) -> RData<'static> {
    match record {
        Record::Address(address) => RData::A(A { address: address.to_bits() }),
        Record::Server { target, port } => {
            RData::SRV(SRV { priority: 0, weight: 100, port: *port, target: owned(target) })
        }
        Record::Pointer(name) => RData::PTR(PTR(owned(name))),
    }
}

/// It tells caches for how long a name is known to be missing.
fn authority() -> ResourceRecord<'static> {
    let (mname, rname) = (owned(&format!("ns.dns.{DOMAIN}")), owned(&format!("hostmaster.{DOMAIN}")));
    let soa = SOA { mname, rname, serial: 1, refresh: 7200, retry: 1800, expire: 86400, minimum: TTL };
    record(owned(DOMAIN), RData::SOA(soa))
}

fn record<'a>(name: Name<'a>, data: RData<'a>) -> ResourceRecord<'a> {
    ResourceRecord::new(name, CLASS::IN, TTL, data)
}

fn owned(name: &str) -> Name<'static> {
    Name::new_unchecked(name).into_owned()
}
