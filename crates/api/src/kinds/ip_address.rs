//! IPAddress: validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::names::{self, Problems};
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::cells;
use crate::kind::{Column, Kind, Rules};
use crate::validation::{Field, addresses};

pub fn kind() -> Kind {
    let resource = Resource::new("ipaddresses.networking.k8s.io");
    Kind {
        short_names: vec!["ip".into()],
        ..Kind::cluster_scoped("networking.k8s.io/v1", "IPAddress", resource, IpAddress)
    }
}

struct IpAddress;

impl Rules for IpAddress {
    fn name_problems(&self, name: &str) -> Problems {
        addresses::canonical_ip(name)
    }

    fn validate(&self, address: Field) {
        let parent = address.get("spec").get("parentRef");
        if parent.is_null() {
            return parent.required("");
        }
        parent.get("group").must_pass_if_present(names::dns_subdomain);
        parent.get("resource").must_be_set_and_pass(names::path_segment);
        parent.get("name").must_be_set_and_pass(names::path_segment);
        parent.get("namespace").must_pass(names::path_segment);
    }

    fn validate_update(&self, address: Field, old: &Value) {
        self.validate(address);
        address.get("spec").get("parentRef").must_equal(&old["spec"]["parentRef"]);
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("ParentRef")]
    }

    fn cells(&self, address: &Value, _now: Timestamp) -> Vec<Value> {
        let parent = &address["spec"]["parentRef"];
        let resource = cells::qualified(parent["resource"].text(), parent["group"].text()).to_lowercase();
        let path = [Some(resource.as_str()), parent["namespace"].as_str(), parent["name"].as_str()];
        vec![cells::name(address), Vec::from_iter(path.into_iter().flatten()).join("/").into()]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn an_address_has_one_spelling_and_one_parent() {
        assert_eq!(IpAddress.name_problems("2001:DB8::1").len(), 1);
        let parent = json!({"resource": "services", "namespace": "shop", "name": "web"});
        let address = Trial::create(kind(), json!({"spec": {"parentRef": parent}}));
        assert_eq!(address.cell("ParentRef"), "services/shop/web");
        let moved = address.update(|address| address.at("spec").at("parentRef").set("name", "db"));
        assert_eq!(moved.blamed, ["spec.parentRef Invalid"]);
    }
}
