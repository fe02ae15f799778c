//! How a Service's cluster IPs, IP families and family policy must agree.

use coracle_model::json::Json;
use serde_json::Value;

use super::{has_cluster_ip, is_headless};
use crate::validation::{Field, addresses};

/// An address that the `old` spec has is not questioned.
pub fn validate(spec: Field, old: &Value) {
    if !has_cluster_ip(&spec) {
        return;
    }
    let (ips, families) = (spec.get("clusterIPs"), spec.get("ipFamilies"));
    match (spec["clusterIP"].as_str(), ips.items().first()) {
        (Some(_), None) => ips.required(""),
        (Some(ip), Some(first)) if first != ip => ips.invalid("first value must match `clusterIP`"),
        (None, Some(_)) => ips.invalid("must be empty when `clusterIP` is not specified"),
        _ => {}
    }
    families.each().for_each(|family| family.must_be_one_of(&["IPv4", "IPv6"]));
    families.must_not_repeat();
    if let Some(policy) = spec.optional("ipFamilyPolicy") {
        policy.must_be_one_of(&["PreferDualStack", "RequireDualStack", "SingleStack"]);
    }

    let before = ips.error_count();
    let starts_with_none = ips[0] == "None";
    if starts_with_none && !is_headless(&spec) {
        ips.invalid("'None' must be the first and only value");
    }
    let added = ips.each().skip(starts_with_none.into()).filter(|ip| !old["clusterIPs"].items().contains(ip));
    added.for_each(|ip| ip.must_pass(addresses::sloppy_ip));
    let are_addresses = ips.error_count() == before;
    if ips.items().len() > 2 {
        ips.invalid("may only hold up to 2 values");
    }
    if !are_addresses || starts_with_none {
        return;
    }
    let of_family =
        |ipv4| ips.items().iter().filter_map(|ip| addresses::parse_ip(ip.text())).any(|ip| ip.is_ipv4() == ipv4);
    if ips.items().len() > 1 && !(of_family(true) && of_family(false)) {
        ips.invalid("may specify no more than one IP for each IP family");
    }
    for (index, (ip, family)) in ips.each().zip(families.items()).enumerate() {
        let is_ipv4 = addresses::parse_ip(ip.text()).is_some_and(|ip| ip.is_ipv4());
        if family == if is_ipv4 { "IPv6" } else { "IPv4" } {
            ip.invalid(format_args!("expected an {} value as indicated by `ipFamilies[{index}]`", family.text()));
        }
    }
}

/// The second address and family may come and go; the first stay.
pub fn validate_update(spec: Field, old: &Value) {
    if !has_cluster_ip(&spec) || !has_cluster_ip(old) || is_headless(&spec) && is_headless(old) {
        return;
    }
    let (ips, families) = (spec.get("clusterIPs"), spec.get("ipFamilies"));
    let is_single_stack = spec["ipFamilyPolicy"] == "SingleStack";
    validate_kept(ips, old["clusterIPs"].items());
    if ips.items().len() < old["clusterIPs"].items().len() {
        if ips.is_zero() {
            ips.index(0).invalid("primary clusterIP can not be unset");
        } else if ips.items().len() == 1 && !is_single_stack {
            spec.get("ipFamilyPolicy").invalid("must be set to 'SingleStack' when releasing the secondary clusterIP");
        }
    }
    if is_headless(&spec) || is_headless(old) {
        return;
    }
    validate_kept(families, old["ipFamilies"].items());
    if families.items().len() < old["ipFamilies"].items().len() {
        if ips.is_zero() {
            families.index(0).invalid("primary ipFamily can not be unset");
        }
        if families.items().len() == 1 && !is_single_stack {
            spec.get("ipFamilyPolicy").invalid("must be set to 'SingleStack' when releasing the secondary ipFamily");
        }
    }
}

fn validate_kept(list: Field, old: &[Value]) {
    let compared = if list.items().len() == old.len() { old.len() } else { 1 };
    for (item, _) in list.each().zip(old).take(compared).filter(|(item, old)| item.value != *old) {
        item.invalid_value(list.value.clone(), "may not change once set");
    }
}
