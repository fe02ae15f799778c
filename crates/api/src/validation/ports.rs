//! Ports: their numbers, names and protocols.

use coracle_model::json::Json;
use coracle_model::names::{self, Problems};

use super::Field;

pub const PROTOCOLS: &[&str] = &["SCTP", "TCP", "UDP"];

/// The syntax of an IANA service name, which a container's port has.
pub fn name_problems(name: &str) -> Problems {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    let rules = [
        (name.len() > 15, "must be no more than 15 characters"),
        (
            name.is_empty() || !name.bytes().all(is_allowed),
            "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)",
        ),
        (!name.bytes().any(|byte| byte.is_ascii_lowercase()), "must contain at least one letter (a-z)"),
        (name.contains("--"), "must not contain consecutive hyphens"),
        (name.starts_with('-') || name.ends_with('-'), "must not begin or end with a hyphen"),
    ];
    rules.iter().filter(|(broken, _)| *broken).map(|(_, problem)| (*problem).to_owned()).collect()
}

pub fn validate_number(port: Field) {
    port.must_be_within(1..=65535);
}

pub fn validate_number_or_name(port: Field) {
    if port.is_string() { port.must_pass(name_problems) } else { validate_number(port) }
}

/// A port of a Service or of its Endpoints.
pub fn validate_named(port: Field, needs_name: bool) {
    if needs_name || !port["name"].is_zero() {
        port.get("name").must_be_set_and_pass(names::dns_label);
    }
    validate_number(port.get("port"));
    port.get("protocol").must_be_one_of(PROTOCOLS);
    if let Some(protocol) = port.optional("appProtocol") {
        protocol.must_pass(names::qualified_name);
    }
}
