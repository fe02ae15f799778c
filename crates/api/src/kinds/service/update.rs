//! What an update of a Service's spec inherits, sheds, and may not change.

use std::collections::{BTreeMap, BTreeSet};

use coracle_model::json::Json;
use serde_json::{Value, json};

use super::{cluster_ips, has_cluster_ip, has_health_check, has_node_ports, is_balanced, is_external};
use crate::validation::Field;

pub fn prepare(spec: &mut Value, old: &Value) {
    inherit_allocations(spec, old);
    follow_cluster_ip(spec, old);
    shed_leftovers(spec, old);
}

pub fn validate(spec: Field, old: &Value) {
    cluster_ips::validate_update(spec, old);
    if is_balanced(&spec) && is_balanced(old) && spec["loadBalancerClass"] != old["loadBalancerClass"] {
        spec.get("loadBalancerClass").invalid("may not change once set");
    }
    if has_health_check(&spec) && has_health_check(old) && spec["healthCheckNodePort"] != old["healthCheckNodePort"] {
        spec.get("healthCheckNodePort").forbidden("field is immutable");
    }
}

/// A manifest that left a value to the server may be sent again without it.
fn inherit_allocations(spec: &mut Value, old: &Value) {
    if has_cluster_ip(spec) && has_cluster_ip(old) {
        spec.set_default("clusterIP", old["clusterIP"].clone());
        spec.set_default("clusterIPs", old["clusterIPs"].clone());
    }
    if has_health_check(spec) && has_health_check(old) {
        spec.set_default("healthCheckNodePort", old["healthCheckNodePort"].clone());
    }
    let allocates = |spec: &Value| {
        spec["type"] == "NodePort" || is_balanced(spec) && spec["allocateLoadBalancerNodePorts"] != false
    };
    if allocates(spec) && allocates(old) {
        let taken = node_ports(spec);
        let by_name: BTreeMap<_, _> =
            old["ports"].items().iter().map(|port| (port["name"].text(), &port["nodePort"])).collect();
        for port in spec.items_at("ports") {
            if let Some(&number) = by_name.get(port["name"].text()).filter(|number| !taken.contains(&number.int())) {
                port.set_default("nodePort", number.clone());
            }
        }
    }
}

/// A client that knows only `clusterIP` changes the list through it.
fn follow_cluster_ip(spec: &mut Value, old: &Value) {
    if spec["clusterIP"] == old["clusterIP"] {
        spec.set_default("clusterIPs", old["clusterIPs"].clone());
    } else if spec["clusterIPs"] == old["clusterIPs"] {
        spec.set("clusterIPs", spec["clusterIP"].as_str().map(|ip| json!([ip])));
    }
}

/// Clears what the new type cannot have, unless this very update changed it.
fn shed_leftovers(spec: &mut Value, old: &Value) {
    type Need = fn(&Value) -> bool;
    let needs: [(Need, &[&str]); 7] = [
        (has_cluster_ip, &["clusterIP", "clusterIPs"]),
        (has_cluster_ip, &["ipFamilies"]),
        (has_cluster_ip, &["ipFamilyPolicy"]),
        (has_health_check, &["healthCheckNodePort"]),
        (is_balanced, &["allocateLoadBalancerNodePorts"]),
        (is_balanced, &["loadBalancerClass"]),
        (is_external, &["externalTrafficPolicy"]),
    ];
    for (need, members) in needs {
        if need(old) && !need(spec) && members.iter().all(|member| spec[member] == old[member]) {
            members.iter().for_each(|member| drop(spec.remove(member)));
        }
    }
    if has_node_ports(old) && !has_node_ports(spec) && node_ports(spec).is_subset(&node_ports(old)) {
        spec.items_at("ports").iter_mut().for_each(|port| drop(port.remove("nodePort")));
    }
}

fn node_ports(spec: &Value) -> BTreeSet<i64> {
    spec["ports"].items().iter().filter_map(|port| port["nodePort"].as_i64()).collect()
}
