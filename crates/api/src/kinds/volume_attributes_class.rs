//! VolumeAttributesClass: validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::{cells, storage_class};
use crate::kind::{Column, Kind, Rules, age};
use crate::validation::Field;

pub fn kind() -> Kind {
    let resource = Resource::new("volumeattributesclasses.storage.k8s.io");
    Kind {
        short_names: vec!["vac".into()],
        returns_deleted: true,
        ..Kind::cluster_scoped("storage.k8s.io/v1", "VolumeAttributesClass", resource, VolumeAttributesClass)
    }
}

struct VolumeAttributesClass;

impl Rules for VolumeAttributesClass {
    fn validate(&self, class: Field) {
        storage_class::validate_provisioner(class.get("driverName"));
        storage_class::validate_parameters(class.get("parameters"));
        if class["parameters"].is_zero() {
            class.get("parameters").required("must contain at least one key/value pair");
        }
    }

    fn validate_update(&self, class: Field, old: &Value) {
        self.validate(class);
        storage_class::forbid_updates(class, old, &["driverName", "parameters"]);
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("DriverName"), Column::AGE]
    }

    fn cells(&self, class: &Value, now: Timestamp) -> Vec<Value> {
        let name = cells::class_name(class, &["volumeattributesclass.alpha.kubernetes.io/is-default-class"]);
        vec![name, class["driverName"].clone(), age(class, now)]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn parameters_are_needed_and_fixed() {
        let class = Trial::create(kind(), json!({"driverName": "disk", "parameters": {"iops": "1"}}));
        let emptied = class.update(|class| class.set("parameters", json!({})));
        assert_eq!(emptied.blamed, ["parameters Required", "parameters Forbidden"]);
    }
}
