//! CSIDriver: defaults, validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use serde_json::Value;
use std::collections::BTreeSet;

use super::cells;
use crate::kind::{Column, Kind, Rules, age, start_new_generation};
use crate::validation::Field;

pub fn kind() -> Kind {
    Kind {
        allows_blind_update: false,
        returns_deleted: true,
        ..Kind::cluster_scoped("storage.k8s.io/v1", "CSIDriver", Resource::CSI_DRIVERS, CsiDriver)
    }
}

struct CsiDriver;

impl Rules for CsiDriver {
    fn set_defaults(&self, driver: &mut Value) {
        let spec = driver.at("spec");
        spec.set_default("attachRequired", true);
        for flag in ["podInfoOnMount", "storageCapacity", "requiresRepublish", "seLinuxMount"] {
            spec.set_default(flag, false);
        }
        spec.set_absent("fsGroupPolicy", "ReadWriteOnceWithFSType");
        spec.set_default("volumeLifecycleModes", ["Persistent"]);
    }

    fn prepare_create(&self, driver: &mut Value, _now: Timestamp) {
        drop_gated_fields(driver);
    }

    fn prepare_update(&self, driver: &mut Value, old: &Value) {
        drop_gated_fields(driver);
        // Unlike other kinds, it counts changes from zero.
        if driver["spec"] != old["spec"] {
            start_new_generation(driver, old);
        }
    }

    fn validate(&self, driver: Field) {
        let spec = driver.get("spec");
        spec.get("fsGroupPolicy").must_be_one_of(&["File", "None", "ReadWriteOnceWithFSType"]);
        let mut audiences = BTreeSet::new();
        for request in spec.get("tokenRequests").each() {
            let expiration = request.get("expirationSeconds");
            match expiration.as_i64() {
                _ if !audiences.insert(request.value["audience"].text()) => request.get("audience").duplicate(),
                Some(..600) => expiration.invalid("may not specify a duration less than 10 minutes"),
                Some(0x1_0000_0001..) => expiration.invalid("may not specify a duration larger than 2^32 seconds"),
                _ => {}
            }
        }
        let modes = spec.get("volumeLifecycleModes");
        modes.items().iter().for_each(|mode| modes.showing(mode).must_be_one_of(&["Persistent", "Ephemeral"]));
    }

    fn validate_update(&self, driver: Field, old: &Value) {
        self.validate(driver);
        let spec = driver.get("spec");
        // The misspelling is upstream's.
        spec.get("attachedRequired").showing(&spec["attachRequired"]).must_equal(&old["spec"]["attachRequired"]);
        spec.get("volumeLifecycleModes").must_equal(&old["spec"]["volumeLifecycleModes"]);
    }

    fn columns(&self) -> Vec<Column> {
        let own = [
            Column::boolean("AttachRequired"),
            Column::boolean("PodInfoOnMount"),
            Column::boolean("StorageCapacity"),
            Column::text("TokenRequests"),
            Column::boolean("RequiresRepublish"),
            Column::text("Modes"),
        ];
        [Column::NAME].into_iter().chain(own).chain([Column::AGE]).collect()
    }

    fn cells(&self, driver: &Value, now: Timestamp) -> Vec<Value> {
        let spec = &driver["spec"];
        let audiences = spec["tokenRequests"].items().iter().map(|request| request["audience"].text());
        vec![
            cells::name(driver),
            spec["attachRequired"].clone(),
            spec["podInfoOnMount"].clone(),
            spec["storageCapacity"].clone(),
            cells::joined_or(audiences, if spec["tokenRequests"].is_null() { "<unset>" } else { "" }),
            spec["requiresRepublish"].clone(),
            cells::joined_or(spec["volumeLifecycleModes"].items().iter().map(Json::text), "<none>"),
            age(driver, now),
        ]
    }
}

/// The gate `MutableCSINodeAllocatableCount` is off.
fn drop_gated_fields(driver: &mut Value) {
    driver.at("spec").remove("nodeAllocatableUpdatePeriodSeconds");
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn attaching_is_the_default_and_cannot_change() {
        let driver = Trial::create(kind(), json!({}));
        assert_eq!((driver.cell("AttachRequired"), driver.cell("Modes")), (json!(true), json!("Persistent")));
        let changed = driver.update(|driver| driver.at("spec").set("attachRequired", false));
        assert_eq!(changed.blamed, ["spec.attachedRequired Invalid"]);
        assert_eq!(changed.object["metadata"]["generation"], 1);
    }
}
