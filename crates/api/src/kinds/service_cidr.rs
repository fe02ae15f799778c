//! ServiceCIDR: validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::cells;
use crate::kind::{Column, Kind, Rules, Subresource, age};
use crate::validation::{Field, addresses, metadata};

pub fn kind() -> Kind {
    let resource = Resource::new("servicecidrs.networking.k8s.io");
    Kind {
        subresources: vec![Subresource::Status],
        ..Kind::cluster_scoped("networking.k8s.io/v1", "ServiceCIDR", resource, ServiceCidr)
    }
}

struct ServiceCidr;

impl Rules for ServiceCidr {
    fn accepts_initial_status(&self) -> bool {
        true
    }

    fn prepare_status_update(&self, range: &mut Value, old: &Value) {
        metadata::restore(range, old);
    }

    fn validate(&self, range: Field) {
        let cidrs = range.get("spec").get("cidrs");
        match cidrs.items().len() {
            0 => cidrs.required("at least one CIDR required"),
            1 | 2 => validate_cidrs(cidrs),
            _ => cidrs.invalid("may only hold up to 2 values"),
        }
    }

    /// The only change allowed is a second family.
    fn validate_update(&self, range: Field, old: &Value) {
        let (cidrs, old) = (range.get("spec").get("cidrs"), &old["spec"]["cidrs"]);
        match (old.items().len(), cidrs.items().len()) {
            (1, 2) => {
                cidrs.index(0).must_equal(&old[0]);
                validate_cidrs(cidrs);
            }
            (1, 1) | (2, 2) => cidrs.each().zip(old.items()).for_each(|(cidr, old)| cidr.must_equal(old)),
            _ => cidrs.must_equal(old),
        }
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("CIDRs"), Column::AGE]
    }

    fn cells(&self, range: &Value, now: Timestamp) -> Vec<Value> {
        vec![
            cells::name(range),
            cells::joined_or(range["spec"]["cidrs"].items().iter().map(Json::text), ""),
            age(range, now),
        ]
    }
}

fn validate_cidrs(cidrs: Field) {
    cidrs.each().for_each(|cidr| cidr.must_pass(addresses::canonical_cidr));
    let [first, second] = [0, 1].map(|index| Some(addresses::parse_cidr(cidrs[index].text())?.addr().is_ipv4()));
    if first.is_some() && first == second {
        cidrs.invalid("may specify no more than one IP for each IP family, i.e 192.168.0.0/24 and 2001:db8::/64");
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn a_range_can_only_gain_a_second_family() {
        let changed_to = |cidrs: Value| {
            let range = Trial::create(kind(), json!({"spec": {"cidrs": ["10.0.0.0/24"]}}));
            range.update(|range| range.at("spec").set("cidrs", cidrs)).blamed
        };
        assert_eq!(changed_to(json!(["10.0.0.0/24", "2001:db8::/64"])), [""; 0]);
        assert_eq!(changed_to(json!(["10.0.0.0/24", "10.0.1.0/24"])), ["spec.cidrs Invalid"]);
        assert_eq!(changed_to(json!(["10.0.0.0/16"])), ["spec.cidrs[0] Invalid"]);
    }
}
