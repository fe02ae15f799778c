//! EndpointSlice: defaults, validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::names::{self, Problems};
use coracle_model::time::Timestamp;
use serde_json::Value;
use std::collections::BTreeSet;

use super::cells;
use crate::kind::{Column, Kind, Rules, age, start_new_generation};
use crate::validation::{Field, Findings, addresses, ports};

pub fn kind() -> Kind {
    let resource = Resource::ENDPOINT_SLICES;
    Kind::namespaced("discovery.k8s.io/v1", "EndpointSlice", resource, EndpointSlice)
}

struct EndpointSlice;

impl Rules for EndpointSlice {
    fn set_defaults(&self, slice: &mut Value) {
        for port in slice.items_at("ports") {
            port.set_absent("name", "");
            port.set_absent("protocol", "TCP");
        }
    }

    fn prepare_create(&self, slice: &mut Value, _now: Timestamp) {
        slice.at("metadata").set("generation", 1);
        drop_beta_topology(slice);
    }

    /// Counts the generation itself, because labels count and so does what is about to be dropped.
    fn prepare_update(&self, slice: &mut Value, old: &Value) {
        if ["/endpoints", "/ports", "/metadata/labels"].iter().any(|path| slice.pointer(path) != old.pointer(path)) {
            start_new_generation(slice, old);
        }
        drop_beta_topology(slice);
    }

    fn validate(&self, slice: Field) {
        let address_type = slice.get("addressType");
        address_type.must_be_set_to_one_of(&["FQDN", "IPv4", "IPv6"]);
        if slice.get("endpoints").must_have_at_most(1000) {
            slice.get("endpoints").each().for_each(|endpoint| validate_endpoint(endpoint, address_type.text()));
        }
        if !slice.get("ports").must_have_at_most(20000) {
            return;
        }
        let mut seen = BTreeSet::new();
        for port in slice.get("ports").each() {
            let name = port.get("name");
            if !name.is_zero() {
                name.must_pass(names::dns_label);
            }
            if !seen.insert(name.text()) {
                name.duplicate();
            }
            port.get("protocol").must_be_one_of(ports::PROTOCOLS);
            port.get("appProtocol").must_pass_if_present(names::qualified_name);
        }
    }

    fn validate_update(&self, slice: Field, old: &Value) {
        self.validate(slice);
        slice.get("addressType").must_equal(&old["addressType"]);
    }

    fn warnings(&self, slice: &Value, old: Option<&Value>) -> Vec<String> {
        Findings::warnings(slice, |slice| {
            if slice["addressType"] != "FQDN" {
                slice.get("endpoints").each().flat_map(|it| it.get("addresses").each()).for_each(addresses::warn_of_ip);
            } else if old.is_none() {
                slice.get("spec").get("addressType").warn("FQDN endpoints are deprecated");
            }
        })
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("AddressType"), Column::text("Ports"), Column::text("Endpoints"), Column::AGE]
    }

    fn cells(&self, slice: &Value, now: Timestamp) -> Vec<Value> {
        let ports = slice["ports"].items().iter().map(|port| match &port["port"] {
            Value::Null => port["name"].text().to_owned(),
            number => number.to_string(),
        });
        let addresses = slice["endpoints"].items().iter().flat_map(|endpoint| endpoint["addresses"].items());
        vec![
            cells::name(slice),
            slice["addressType"].clone(),
            cells::first_three_or(ports, slice["ports"].items().len(), "<unset>"),
            cells::first_three_or(
                addresses.clone().map(|address| address.text().to_owned()),
                addresses.count(),
                "<unset>",
            ),
            age(slice, now),
        ]
    }
}

/// Only `v1beta1`, which is no longer served, could write it.
fn drop_beta_topology(slice: &mut Value) {
    slice.items_at("endpoints").iter_mut().for_each(|endpoint| drop(endpoint.remove("deprecatedTopology")));
}

fn validate_endpoint(endpoint: Field, address_type: &str) {
    let list = endpoint.get("addresses");
    if list.is_zero() {
        list.required("must contain at least 1 address");
    }
    list.must_have_at_most(100);
    for address in list.each() {
        let syntax = match address_type {
            "IPv4" => addresses::sloppy_ip,
            "IPv6" => addresses::canonical_ip,
            "FQDN" => {
                address.must_be_set_and_pass(fully_qualified_domain);
                continue;
            }
            _ => continue,
        };
        let Some(ip) = addresses::parse_ip(address.text()).filter(|_| syntax(address.text()).is_empty()) else {
            address.must_pass(syntax);
            continue;
        };
        if ip.is_ipv4() != (address_type == "IPv4") {
            list.invalid_value(address.text(), format_args!("must be an {address_type} address"));
        }
        address.must_pass(addresses::routable_ip);
    }
    endpoint.get("nodeName").must_pass_if_present(names::dns_subdomain);
    endpoint.get("hostname").must_pass_if_present(names::dns_label);
    let hints = endpoint.get("hints");
    validate_hints(hints.get("forZones"), names::label_value);
    validate_hints(hints.get("forNodes"), names::dns_subdomain);
}

fn validate_hints(hints: Field, check: fn(&str) -> Problems) {
    if hints.must_have_at_most(8) {
        let mut seen = BTreeSet::new();
        for name in hints.each().map(|hint| hint.get("name")) {
            if !seen.insert(name.text()) {
                name.duplicate();
            }
            name.must_pass(check);
        }
    }
}

fn fully_qualified_domain(name: &str) -> Problems {
    let name = name.strip_suffix('.').unwrap_or(name);
    match names::dns_subdomain(name) {
        problems if !problems.is_empty() => problems,
        _ if !name.contains('.') => vec!["should be a domain with at least two segments separated by dots".to_owned()],
        _ => name.split('.').flat_map(names::dns_label).collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn addresses_are_of_the_declared_type() {
        let slice = |address_type, address| {
            Trial::create(kind(), json!({"addressType": address_type, "endpoints": [{"addresses": [address]}]})).blamed
        };
        assert_eq!(slice("IPv4", "10.0.0.1"), [""; 0]);
        assert_eq!(slice("IPv4", "2001:db8::1"), ["endpoints[0].addresses Invalid"]);
        assert_eq!(slice("FQDN", "db"), ["endpoints[0].addresses[0] Invalid"]);
    }

    #[test]
    fn two_unnamed_ports_clash() {
        let slice = Trial::create(kind(), json!({"addressType": "IPv4", "ports": [{"port": 80}, {"port": 81}]}));
        assert_eq!(slice.blamed, ["ports[1].name Duplicate"]);
        assert_eq!((slice.cell("Ports"), slice.cell("Endpoints")), (json!("80,81"), json!("<unset>")));
    }
}
