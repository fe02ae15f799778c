//! CSINode: validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::names;
use coracle_model::time::Timestamp;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

use super::cells;
use super::storage::drivers::csi_driver_name;
use crate::kind::{Column, Kind, Rules, age};
use crate::validation::Field;

const MAX_NODE_ID_LENGTH: usize = 256;

pub fn kind() -> Kind {
    Kind {
        allows_blind_update: false,
        returns_deleted: true,
        ..Kind::cluster_scoped("storage.k8s.io/v1", "CSINode", Resource::CSI_NODES, CsiNode)
    }
}

struct CsiNode;

impl Rules for CsiNode {
    fn validate(&self, node: Field) {
        let mut seen = BTreeSet::new();
        for driver in node.get("spec").get("drivers").each() {
            let (name, id) = (driver.get("name"), driver.get("nodeID"));
            csi_driver_name(name);
            if id.must_be_set() && id.text().len() > MAX_NODE_ID_LENGTH {
                id.invalid(format_args!("must be {MAX_NODE_ID_LENGTH} characters or less"));
            }
            driver.get("allocatable").get("count").must_not_be_negative();
            if !seen.insert(name.text()) {
                name.duplicate();
            }
            // Upstream blames the driver for its keys.
            let mut keys = BTreeSet::new();
            for key in driver.value["topologyKeys"].items().iter().map(|key| driver.showing(key)) {
                key.must_be_set();
                if !keys.insert(key.text()) {
                    key.duplicate();
                }
                key.must_pass(names::qualified_name);
            }
        }
    }

    fn validate_update(&self, node: Field, old: &Value) {
        self.validate(node);
        let old: BTreeMap<_, _> =
            old["spec"]["drivers"].items().iter().map(|driver| (driver["name"].text(), driver)).collect();
        for driver in node["spec"]["drivers"].items() {
            if let Some(old) = old.get(driver["name"].text()) {
                node.get("spec").get("drivers").showing(driver).must_equal(old);
            }
        }
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::integer("Drivers"), Column::AGE]
    }

    fn cells(&self, node: &Value, now: Timestamp) -> Vec<Value> {
        vec![cells::name(node), node["spec"]["drivers"].items().len().into(), age(node, now)]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn drivers_come_and_go_but_do_not_change() {
        let with = |drivers: Value| {
            let node = Trial::create(kind(), json!({"spec": {"drivers": [{"name": "a", "nodeID": "1"}]}}));
            node.update(|node| node.at("spec").set("drivers", drivers)).blamed
        };
        assert_eq!(with(json!([{"name": "b", "nodeID": "2"}])), [""; 0]);
        assert_eq!(with(json!([{"name": "a", "nodeID": "2"}])), ["spec.drivers Invalid"]);
    }
}
