//! Endpoints: defaults, validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::names;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::cells;
use crate::kind::{Column, Kind, Rules, age};
use crate::validation::{Field, Findings, addresses, ports};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ep".into()],
        creates_on_update: true,
        ..Kind::namespaced("v1", "Endpoints", Resource::ENDPOINTS, Endpoints)
    }
}

struct Endpoints;

impl Rules for Endpoints {
    fn set_defaults(&self, endpoints: &mut Value) {
        for port in endpoints.items_at("subsets").iter_mut().flat_map(|subset| subset.items_at("ports")) {
            port.set_default("protocol", "TCP");
        }
    }

    fn validate(&self, endpoints: Field) {
        for subset in endpoints.get("subsets").each() {
            if subset["addresses"].is_null() && subset["notReadyAddresses"].is_null() {
                subset.required("must specify `addresses` or `notReadyAddresses`");
            }
            for address in all_addresses(subset) {
                address.get("ip").must_pass(addresses::routable_ip);
                address.get("hostname").must_pass_if_present(names::dns_label);
                address.get("nodeName").must_pass_if_present(names::dns_subdomain);
            }
            let list = subset.get("ports");
            list.each().for_each(|port| ports::validate_named(port, list.items().len() > 1));
        }
    }

    fn warnings(&self, endpoints: &Value, _old: Option<&Value>) -> Vec<String> {
        Findings::warnings(endpoints, |endpoints| {
            endpoints
                .warn_plainly("v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice".to_owned());
            endpoints
                .get("subsets")
                .each()
                .flat_map(all_addresses)
                .for_each(|address| addresses::warn_of_ip(address.get("ip")));
        })
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("Endpoints"), Column::AGE]
    }

    fn cells(&self, endpoints: &Value, now: Timestamp) -> Vec<Value> {
        let subsets = endpoints["subsets"].items();
        let targets = subsets.iter().flat_map(|subset| {
            let ports = subset["ports"].items();
            (0..ports.len().max(1)).flat_map(move |index| {
                subset["addresses"].items().iter().map(move |address| match (address["ip"].text(), ports.get(index)) {
                    (ip, None) => ip.to_owned(),
                    (ip, Some(port)) if ip.contains(':') => format!("[{ip}]:{}", port["port"]),
                    (ip, Some(port)) => format!("{ip}:{}", port["port"]),
                })
            })
        });
        let count =
            subsets.iter().map(|subset| subset["addresses"].items().len() * subset["ports"].items().len().max(1));
        let targets = cells::first_three_or(targets, count.sum(), if subsets.is_empty() { "<none>" } else { "" });
        vec![cells::name(endpoints), targets, age(endpoints, now)]
    }
}

fn all_addresses(subset: Field<'_>) -> impl Iterator<Item = Field<'_>> {
    subset.get("addresses").each().chain(subset.get("notReadyAddresses").each())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn addresses_are_reachable_from_elsewhere() {
        let addresses = json!([{"ip": "10.0.0.1"}, {"ip": "127.0.0.1"}]);
        let ports = json!([{"name": "a", "port": 80}, {"port": 81}]);
        let endpoints = Trial::create(kind(), json!({"subsets": [{"addresses": addresses, "ports": ports}]}));
        assert_eq!(endpoints.blamed, ["subsets[0].addresses[1].ip Invalid", "subsets[0].ports[1].name Required"]);
        assert_eq!(endpoints.cell("Endpoints"), "10.0.0.1:80,127.0.0.1:80,10.0.0.1:81 + 1 more...");
    }
}
