//! The status of a ResourceClaim: what was allocated, who uses it, and how the devices fare.

use std::collections::BTreeSet;

use coracle_model::json::Json;
use coracle_model::names;
use serde_json::Value;

use super::{MAX_ITEMS, bounded, remove_all, request, validate_blob, validate_configuration, validate_pool_name};
use crate::kinds::node_selector;
use crate::kinds::storage::drivers::csi_driver_name;
use crate::validation::{Field, addresses, conditions};

pub fn prepare(status: &mut Value, old_claim: &Value) {
    let old = &old_claim["status"];
    let shares: &[&str] =
        if request::consumes_capacity(&old_claim["spec"]["devices"]) { &[] } else { &["shareID", "consumedCapacity"] };
    // These belong to `DRADeviceBindingConditions` and `DRAConsumableCapacity`, which are off.
    if let Some(allocation) = status.get_mut("allocation") {
        allocation.remove("allocationTimestamp");
        for result in allocation.at("devices").items_at("results") {
            remove_all(result, &["bindingConditions", "bindingFailureConditions"]);
            remove_all(result, shares);
        }
    }
    let released = &allocated(old) - &allocated(status);
    let mut kept = Vec::from_iter(
        status["devices"].items().iter().filter(|device| !released.contains(&identity(device))).cloned(),
    );
    kept.iter_mut().for_each(|device| remove_all(device, shares));
    status.set("devices", Some(kept).filter(|kept| !kept.is_empty()));
}

pub fn validate(claim: Field, old: &Value) {
    let (status, old) = (claim.get("status"), &old["status"]);
    let (allocation, consumers) = (status.get("allocation"), status.get("reservedFor"));
    let mut seen = BTreeSet::new();
    for consumer in bounded(consumers, 256) {
        consumer.must_have(&["resource", "name", "uid"]);
        if !seen.insert(consumer.value["uid"].text()) {
            consumer.get("uid").duplicate();
        }
    }
    let known = old["reservedFor"].items();
    if allocation.is_null() && !consumers.is_null() {
        consumers.forbidden("may not be specified when `allocated` is not set");
    } else if !claim["metadata"]["deletionTimestamp"].is_null()
        && consumers.items().iter().any(|one| !known.contains(one))
    {
        consumers
            .forbidden("new entries may not be added while `deallocationRequested` or `deletionTimestamp` are set");
    }
    validate_devices(status);
    match (allocation.is_null(), &old["allocation"]) {
        (true, _) => {}
        (false, Value::Null) => validate_allocation(allocation, &claim["spec"]["devices"]),
        (false, old) => allocation.must_equal(old),
    }
}

fn identity(device: &Value) -> [&str; 3] {
    ["driver", "pool", "device"].map(|member| device[member].text())
}

fn allocated(status: &Value) -> BTreeSet<[&str; 3]> {
    status["allocation"]["devices"]["results"].items().iter().map(identity).collect()
}

fn validate_identity(device: Field) {
    csi_driver_name(device.get("driver"));
    validate_pool_name(device.get("pool"));
    device.get("device").must_pass(names::dns_label);
}

fn validate_allocation(allocation: Field, requested: &Value) {
    for result in bounded(allocation.get("devices").get("results"), MAX_ITEMS) {
        request::validate_reference(result.get("request"), requested);
        validate_identity(result);
    }
    for configuration in bounded(allocation.get("devices").get("config"), 2 * MAX_ITEMS) {
        configuration.get("source").must_be_set_to_one_of(&["FromClaim", "FromClass"]);
        request::validate_references(configuration.get("requests"), requested);
        validate_configuration(configuration);
    }
    allocation.optional("nodeSelector").into_iter().for_each(node_selector::validate);
}

fn validate_devices(status: Field) {
    let (allocated, mut seen) = (allocated(&status), BTreeSet::new());
    for device in status.get("devices").each() {
        validate_identity(device);
        let identity = identity(device.value);
        if !allocated.contains(&identity) {
            device.invalid_value(identity.join("/"), "must be an allocated device in the claim");
        }
        if !seen.insert(identity) {
            device.get("deviceID").showing(&identity.join("/").into()).duplicate();
        }
        device.get("conditions").must_have_at_most(8);
        conditions::validate(device.get("conditions"));
        device.optional("data").into_iter().for_each(validate_blob);
        let network = device.get("networkData");
        network.get("interfaceName").must_fit(256);
        network.get("hardwareAddress").must_fit(128);
        network.get("ips").must_not_repeat();
        bounded(network.get("ips"), 16).for_each(|ip| ip.must_pass(addresses::interface_address));
    }
}
