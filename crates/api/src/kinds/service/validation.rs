//! What makes a Service and its status valid, and what only earns a warning.

use std::collections::BTreeSet;

use coracle_model::json::Json;
use coracle_model::names;
use serde_json::{Value, json};

use super::{cluster_ips, has_cluster_ip, has_health_check, is_balanced, is_external, is_headless};
use crate::validation::{Field, addresses, metadata, ports};

const TOPOLOGY_HINTS: &str = "service.kubernetes.io/topology-aware-hints";
const TOPOLOGY_MODE: &str = "service.kubernetes.io/topology-mode";
const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
const BALANCERS_ONLY: &str = "may only be used when `type` is 'LoadBalancer'";
const TRAFFIC_POLICIES: &[&str] = &["Cluster", "Local"];

pub fn service(service: Field, old: &Value) {
    let (spec, annotations) = (service.get("spec"), service.get("metadata").get("annotations"));
    let (hints, mode) = (&annotations[TOPOLOGY_HINTS], &annotations[TOPOLOGY_MODE]);
    if !hints.is_null() && !mode.is_null() && hints != mode {
        annotations
            .key(TOPOLOGY_MODE)
            .invalid(format_args!("must match annotations[{TOPOLOGY_HINTS}] when both are specified"));
    }
    service_type(spec);
    service_ports(spec);
    metadata::labels(spec.get("selector"));
    session_affinity(spec);
    cluster_ips::validate(spec, &old["spec"]);
    spec.get("externalIPs").each().for_each(|ip| ip.must_pass(addresses::routable_ip));
    source_ranges(spec, annotations.key(SOURCE_RANGES));
    balancer(spec);
    traffic_policies(spec);
}

pub fn status(service: Field) {
    let points = service.get("status").get("loadBalancer").get("ingress");
    if !is_balanced(&service["spec"]) && !points.is_zero() {
        return points.forbidden("may only be used when `spec.type` is 'LoadBalancer'");
    }
    for point in points.each() {
        addresses::validate_ingress_point(point);
        match point.optional("ipMode") {
            Some(mode) if point["ip"].is_null() => mode.forbidden("may not be specified when `ip` is not set"),
            Some(mode) => mode.must_be_one_of(&["Proxy", "VIP"]),
            None => {}
        }
    }
}

pub fn warn(service: Field) {
    let spec = service.get("spec");
    if !service["metadata"]["annotations"][TOPOLOGY_HINTS].is_null() {
        service.warn_plainly(format!("annotation {TOPOLOGY_HINTS} is deprecated, please use {TOPOLOGY_MODE} instead"));
    }
    let ips =
        spec.get("clusterIPs").each().chain(spec.get("externalIPs").each()).chain(spec.optional("loadBalancerIP"));
    ips.for_each(addresses::warn_of_ip);
    spec.get("loadBalancerSourceRanges").each().for_each(addresses::warn_of_cidr);
    let is_set = |member: &str| !spec[member].is_null();
    let (headless, aliased) = (is_headless(&spec), !has_cluster_ip(&spec));
    let ignored = [
        (headless && is_set("loadBalancerIP"), "spec.loadBalancerIP is ignored for headless services"),
        (headless && is_set("externalIPs"), "spec.externalIPs is ignored for headless services"),
        (headless && spec["sessionAffinity"] != "None", "spec.SessionAffinity is ignored for headless services"),
        (aliased && is_set("externalIPs"), r#"spec.externalIPs is ignored when spec.type is "ExternalName""#),
        (!aliased && is_set("externalName"), r#"spec.externalName is ignored when spec.type is not "ExternalName""#),
    ];
    ignored.into_iter().filter(|(applies, _)| *applies).for_each(|(_, warning)| spec.warn_plainly(warning.to_owned()));
}

fn service_type(spec: Field) {
    match spec["type"].text() {
        name @ ("LoadBalancer" | "NodePort") if is_headless(&spec) => {
            spec.get("clusterIPs").index(0).invalid(format_args!("may not be set to 'None' for {name} services"));
        }
        "ExternalName" => {
            for field in
                ["clusterIPs", "ipFamilies", "ipFamilyPolicy"].into_iter().filter_map(|member| spec.optional(member))
            {
                field.forbidden("may not be set for ExternalName services");
            }
            let name = spec.get("externalName");
            match name.text().strip_suffix('.').unwrap_or(name.text()) {
                "" => name.required(""),
                relative => name.text_must_pass(relative, names::dns_subdomain),
            }
        }
        _ => spec.get("type").must_be_one_of(&["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"]),
    }
}

fn service_ports(spec: Field) {
    let list = spec.get("ports");
    if list.is_zero() && !is_headless(&spec) && has_cluster_ip(&spec) {
        list.required("");
    }
    let (mut seen_names, mut numbers, mut node_ports) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for port in list.each() {
        ports::validate_named(port, list.items().len() > 1);
        if let Some(name) = port.optional("name").filter(|name| !seen_names.insert(name.text())) {
            name.duplicate();
        }
        ports::validate_number_or_name(port.get("targetPort"));
        let protocol = port.value["protocol"].text();
        if let Some(node_port) = port.optional("nodePort") {
            if spec["type"] == "ClusterIP" {
                node_port.forbidden("may not be used when `type` is 'ClusterIP'");
            }
            if !node_ports.insert((protocol, node_port.int())) {
                node_port.duplicate();
            }
        }
        if !numbers.insert((protocol, port["port"].int())) {
            port.showing(&json!({"port": port["port"], "protocol": protocol})).duplicate();
        }
    }
}

fn session_affinity(spec: Field) {
    spec.get("sessionAffinity").must_be_one_of(&["ClientIP", "None"]);
    let timeout = spec.get("sessionAffinityConfig").get("clientIP").get("timeoutSeconds");
    if spec["sessionAffinity"] == "ClientIP" && !(1..=86400).contains(&timeout.int()) {
        timeout.invalid("must be greater than 0 and less than 86400");
    }
}

fn source_ranges(spec: Field, annotation: Field) {
    // Upstream blames the name of the Go field.
    let ranges = spec.get("LoadBalancerSourceRanges").showing(&spec.value["loadBalancerSourceRanges"]);
    if let Some(given) = [ranges, annotation].into_iter().find(|given| !given.is_null())
        && !is_balanced(&spec)
    {
        given.forbidden(BALANCERS_ONLY);
    }
    ranges.each().for_each(|range| range.text_must_pass(range.text().trim(), addresses::sloppy_cidr));
    if ranges.is_null() && !annotation.text().trim().is_empty() {
        annotation.text().split(',').for_each(|range| annotation.text_must_pass(range.trim(), addresses::sloppy_cidr));
    }
}

fn balancer(spec: Field) {
    if !is_balanced(&spec) {
        let given = ["allocateLoadBalancerNodePorts", "loadBalancerClass"].map(|member| spec.optional(member));
        given.into_iter().flatten().for_each(|field| field.forbidden(BALANCERS_ONLY));
    } else if let Some(class) = spec.optional("loadBalancerClass") {
        class.must_pass(names::qualified_name);
    }
}

fn traffic_policies(spec: Field) {
    let external = spec.get("externalTrafficPolicy");
    if is_external(&spec) {
        external.must_be_one_of(TRAFFIC_POLICIES);
    } else if !external.is_null() {
        external.invalid("may only be set for externally-accessible services");
    }
    let health_check = spec.get("healthCheckNodePort");
    if has_health_check(&spec) {
        if health_check.must_be_set() {
            ports::validate_number(health_check);
        }
    } else if !health_check.is_null() {
        health_check.invalid("may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'");
    }
    if let Some(internal) = spec.optional("internalTrafficPolicy") {
        internal.must_be_one_of(TRAFFIC_POLICIES);
    }
    if let Some(distribution) = spec.optional("trafficDistribution") {
        distribution.must_be_one_of(&["PreferClose", "PreferSameZone", "PreferSameNode"]);
    }
}
