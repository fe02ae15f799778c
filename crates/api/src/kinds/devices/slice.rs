//! ResourceSlice: validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::names;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::{API_VERSION, MAX_ITEMS, named, remove_all, validate_attribute_name, validate_pool_name};
use crate::kind::{Column, Kind, Rules, age, start_new_generation};
use crate::kinds::storage::drivers::csi_driver_name;
use crate::kinds::{cells, node_selector};
use crate::validation::Field;

const PLACES: &str = "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection` is required";
const MAX_VALUE_BYTES: usize = 64;

pub fn kind() -> Kind {
    Kind {
        has_generation: true,
        returns_deleted: true,
        ..Kind::cluster_scoped(API_VERSION, "ResourceSlice", Resource::new("resourceslices.resource.k8s.io"), Slice)
    }
}

struct Slice;

impl Rules for Slice {
    fn prepare_create(&self, slice: &mut Value, _now: Timestamp) {
        drop_gated_fields(slice.at("spec"));
    }

    fn prepare_update(&self, slice: &mut Value, old: &Value) {
        if slice["spec"] != old["spec"] {
            start_new_generation(slice, old);
        }
        drop_gated_fields(slice.at("spec"));
    }

    fn validate(&self, slice: Field) {
        let (spec, pool) = (slice.get("spec"), slice.get("spec").get("pool"));
        csi_driver_name(spec.get("driver"));
        validate_pool_name(pool.get("name"));
        if pool["resourceSliceCount"].int() <= 0 {
            pool.get("resourceSliceCount").invalid("must be greater than zero");
        }
        if pool["generation"].int() < 0 {
            pool.get("generation").invalid("must be greater than or equal to zero");
        }
        validate_place(spec);
        named(spec.get("devices"), 128).for_each(validate_device);
    }

    fn validate_update(&self, slice: Field, old: &Value) {
        self.validate(slice);
        let (spec, old) = (slice.get("spec"), &old["spec"]);
        spec.get("pool").get("name").must_equal(&old["pool"]["name"]);
        spec.get("driver").must_equal(&old["driver"]);
        spec.get("nodeName").must_equal(&old["nodeName"]);
    }

    fn selectable_fields(&self) -> &[&str] {
        &["spec.driver", "spec.nodeName"]
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("Node"), Column::text("Driver"), Column::text("Pool"), Column::AGE]
    }

    fn cells(&self, slice: &Value, now: Timestamp) -> Vec<Value> {
        let spec = &slice["spec"];
        vec![
            cells::name(slice),
            spec["nodeName"].text().into(),
            spec["driver"].clone(),
            spec["pool"]["name"].clone(),
            age(slice, now),
        ]
    }
}

/// `DRAPartitionableDevices`, `DRADeviceTaints`, `DRADeviceBindingConditions` and `DRAConsumableCapacity` are off.
fn drop_gated_fields(spec: &mut Value) {
    remove_all(spec, &["sharedCounters", "perDeviceNodeSelection"]);
    for device in spec.items_at("devices").iter_mut().filter_map(Value::as_object_mut) {
        device.retain(|member, _| matches!(member.as_str(), "name" | "attributes" | "capacity"));
        for capacity in
            device.get_mut("capacity").and_then(Value::as_object_mut).into_iter().flat_map(|all| all.values_mut())
        {
            capacity.remove("requestPolicy");
        }
    }
}

fn validate_place(spec: Field) {
    match spec.optional("nodeName") {
        Some(name) if name.is_zero() => name.invalid("must be either unset or set to a non-empty string"),
        Some(name) => name.must_pass(names::dns_subdomain),
        None => {}
    }
    if let Some(selector) = spec.optional("nodeSelector") {
        node_selector::validate(selector);
        if selector["nodeSelectorTerms"].items().len() != 1 {
            selector.get("nodeSelectorTerms").invalid("must have exactly one node selector term");
        }
    }
    if spec["allNodes"] == false {
        spec.get("allNodes").invalid("must be either unset or set to true");
    }
    let given = ["nodeName", "nodeSelector", "allNodes"].into_iter().filter(|member| !spec[member].is_zero());
    match &Vec::from_iter(given.map(|member| format!("`{member}`")))[..] {
        [] => spec.required(PLACES),
        [_] => {}
        given => spec
            .invalid_value(format!("{{{}}}", given.join(", ")), format_args!("{PLACES}, but multiple fields are set")),
    }
}

fn validate_device(device: Field) {
    let mut count = 0;
    for (name, entry) in device.get("attributes").entries().chain(device.get("capacity").entries()) {
        validate_attribute_name(entry, name);
        count += 1;
    }
    if count > MAX_ITEMS {
        device.invalid_value(
            count,
            format_args!("the total number of attributes and capacities must not exceed {MAX_ITEMS}"),
        );
    }
    for (_, attribute) in device.get("attributes").entries() {
        attribute.get("string").must_fit(MAX_VALUE_BYTES);
        attribute.get("version").must_fit(MAX_VALUE_BYTES);
        if attribute["version"].as_str().is_some_and(|version| semver::Version::parse(version).is_err()) {
            attribute.get("version").invalid("must be a string compatible with semver.org spec 2.0.0");
        }
        match attribute.members().count() {
            0 => attribute.required("exactly one value must be specified"),
            1 => {}
            _ => attribute.invalid("exactly one value must be specified"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn devices_have_one_place_and_typed_attributes() {
        let attributes = json!({"driver": {"version": "1.0"}, "not-c": {"int": 1}});
        let spec = json!({
            "driver": "example.com",
            "pool": {"name": "a/b", "resourceSliceCount": 1},
            "devices": [{"name": "gpu-0", "attributes": attributes, "allNodes": true}],
        });
        assert_eq!(
            Trial::create(kind(), json!({"spec": spec})).blamed,
            [
                "spec Required",
                "spec.devices[0].attributes[not-c] Invalid",
                "spec.devices[0].attributes[driver].version Invalid"
            ]
        );
    }
}
