//! NetworkPolicy: defaults, validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::cells;
use crate::kind::{Column, Kind, Rules, age};
use crate::validation::{Field, Findings, addresses, metadata, ports};

/// Each list of rules, and what its peers are called.
const DIRECTIONS: [(&str, &str); 2] = [("ingress", "from"), ("egress", "to")];

pub fn kind() -> Kind {
    let resource = Resource::NETWORK_POLICIES;
    Kind {
        short_names: vec!["netpol".into()],
        has_generation: true,
        ..Kind::namespaced("networking.k8s.io/v1", "NetworkPolicy", resource, NetworkPolicy)
    }
}

struct NetworkPolicy;

impl Rules for NetworkPolicy {
    fn set_defaults(&self, policy: &mut Value) {
        let spec = policy.at("spec");
        let types: &[&str] = if spec["egress"].is_null() { &["Ingress"] } else { &["Ingress", "Egress"] };
        spec.set_default("policyTypes", types);
        for (direction, _) in DIRECTIONS {
            for port in spec.items_at(direction).iter_mut().flat_map(|rule| rule.items_at("ports")) {
                port.set_absent("protocol", "TCP");
            }
        }
    }

    fn validate(&self, policy: Field) {
        let spec = policy.get("spec");
        metadata::label_selector(spec.get("podSelector"));
        for (direction, peers) in DIRECTIONS {
            for rule in spec.get(direction).each() {
                rule.get("ports").each().for_each(validate_port);
                rule.get(peers).each().for_each(validate_peer);
            }
        }
        match spec.get("policyTypes") {
            types if types.items().len() > 2 => types.invalid("may not specify more than two policyTypes"),
            types => types.each().for_each(|name| name.must_be_one_of(&["Ingress", "Egress"])),
        }
    }

    fn warnings(&self, policy: &Value, _old: Option<&Value>) -> Vec<String> {
        Findings::warnings(policy, |policy| {
            for (direction, peers) in DIRECTIONS {
                for peer in policy.get("spec").get(direction).each().flat_map(|rule| rule.get(peers).each()) {
                    addresses::warn_of_cidr(peer.get("ipBlock").get("cidr"));
                    peer.get("ipBlock").get("except").each().for_each(addresses::warn_of_cidr);
                }
            }
        })
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("Pod-Selector"), Column::AGE]
    }

    fn cells(&self, policy: &Value, now: Timestamp) -> Vec<Value> {
        vec![cells::name(policy), cells::selector(&policy["spec"]["podSelector"]), age(policy, now)]
    }
}

fn validate_port(range: Field) {
    range.get("protocol").must_be_one_of(&["TCP", "UDP", "SCTP"]);
    range.optional("port").into_iter().for_each(ports::validate_number_or_name);
    let Some(end) = range.optional("endPort") else { return };
    match &range["port"] {
        Value::Null => end.invalid("may not be specified when `port` is not specified"),
        Value::String(_) => end.invalid("may not be specified when `port` is non-numeric"),
        start => {
            if end.int() < start.int() {
                end.invalid_value(start.int(), "must be greater than or equal to `port`");
            }
            ports::validate_number(end);
        }
    }
}

fn validate_peer(peer: Field) {
    metadata::label_selector(peer.get("podSelector"));
    metadata::label_selector(peer.get("namespaceSelector"));
    peer.optional("ipBlock").into_iter().for_each(validate_block);
    match peer.members().count() {
        0 => peer.required("must specify a peer"),
        2.. if !peer["ipBlock"].is_null() => peer.forbidden("may not specify both ipBlock and another peer"),
        _ => {}
    }
}

fn validate_block(block: Field) {
    block.get("cidr").must_be_set_and_pass(addresses::sloppy_cidr);
    let Some(whole) = addresses::parse_cidr(block["cidr"].text()) else { return };
    for exception in block.get("except").each() {
        exception.must_pass(addresses::sloppy_cidr);
        if let Some(part) = addresses::parse_cidr(exception.text())
            && (!whole.contains(&part) || part.prefix_len() == whole.prefix_len())
        {
            exception.invalid("must be a strict subset of `cidr`");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn exceptions_lie_inside_their_block() {
        let block = json!({"cidr": "10.0.0.0/8", "except": ["10.1.0.0/16", "10.0.0.0/8"]});
        let policy = Trial::create(kind(), json!({"spec": {"egress": [{"to": [{"ipBlock": block}, {}]}]}}));
        assert_eq!(policy.blamed, ["spec.egress[0].to[0].ipBlock.except[1] Invalid", "spec.egress[0].to[1] Required"]);
        assert_eq!(policy.object["spec"]["policyTypes"], json!(["Ingress", "Egress"]));
        assert_eq!(policy.cell("Pod-Selector"), "<none>");
    }
}
