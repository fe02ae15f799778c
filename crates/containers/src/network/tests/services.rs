//! Where the rules for Services lead.

use super::catalog;
use super::trace::trace;
use crate::network::proxy::{hub_rules, node_rules};
use crate::network::rules::{Hook, Ruleset, Step};
use crate::network::services::Origin;
use crate::network::topology::Site;

const A: &str = "{addresses: [10.7.2.2], nodeName: one}";
const B: &str = "{addresses: [10.7.3.2], nodeName: two}";

/// The rules of the node `one` in the zone `a`, and the hub's.
fn rules(spec: &str, endpoints: &[&str]) -> [Ruleset; 2] {
    let service = format!(
        "spec: {{clusterIP: 10.96.0.5, ports: [{{name: web, port: 80, nodePort: 30080}}], {spec}}},
         status: {{loadBalancer: {{ingress: [{{ip: 10.7.255.1}}]}}}}"
    );
    let slice =
        format!("ports: [{{name: other, port: 1}}, {{name: web, port: 8080}}], endpoints: [{}]", endpoints.join(","));
    let catalog = catalog(&[("web", &service, &slice)]);
    let (address, pod_range) = catalog.range().node(1).unwrap();
    [node_rules(&catalog, Origin { node: "one", zone: "a" }, Site { address, pod_range }), hub_rules(&catalog)]
}

fn connect(ruleset: &Ruleset, ends: &str) -> String {
    trace(ruleset, Hook::NatArriving, &format!("tcp {ends}"))
}

#[test]
fn only_hairpins_and_external_traffic_are_masqueraded() {
    let [node, hub] = rules("externalIPs: [192.0.2.7]", &[A, B]);
    assert_eq!(connect(&node, "10.7.2.9 10.96.0.5:80"), "10.7.2.2:8080 | 10.7.3.2:8080");
    assert_eq!(connect(&node, "10.7.2.2 10.96.0.5:80"), "10.7.2.2:8080 masqueraded | 10.7.3.2:8080");
    for (rules, front) in [(&node, "10.7.1.1:30080"), (&node, "192.0.2.7:80"), (&hub, "10.7.255.1:80")] {
        assert_eq!(
            connect(rules, &format!("10.7.0.1 {front}")),
            "10.7.2.2:8080 masqueraded | 10.7.3.2:8080 masqueraded"
        );
    }
    assert_eq!(connect(&node, "10.7.2.9 10.7.1.2:30080"), "passes");
    assert_eq!(trace(&node, Hook::NatArriving, "udp 10.7.2.9 10.96.0.5:80"), "passes");
}

#[test]
fn each_endpoint_is_as_likely_as_another() {
    let [node, _] = rules("", &[A, B, "{addresses: [192.0.2.9]}", A]);
    let first_steps = node.chains["service/default/web/tcp/80/any"].rules.iter().map(|rule| &rule[0]);
    assert!(matches!(first_steps.collect::<Vec<_>>()[..], [Step::OneIn(3), Step::OneIn(2), Step::Goto(_)]));
}

#[test]
fn draining_endpoints_are_the_last_resort_and_simulated_ones_none() {
    let draining = "{addresses: [10.7.2.3], conditions: {ready: false, serving: true, terminating: true}}";
    let unready = "{addresses: [10.7.2.4], conditions: {ready: false, serving: false, terminating: true}}";
    let simulated = "{addresses: [10.128.0.2], nodeName: fake}";
    let end = |endpoints: &[&str]| connect(&rules("", endpoints)[0], "10.7.2.9 10.96.0.5:80");
    assert_eq!(end(&[A, draining, unready, simulated]), "10.7.2.2:8080");
    assert_eq!(end(&[draining, unready, simulated]), "10.7.2.3:8080");
    assert_eq!(end(&[unready, simulated]), "refused");
}

#[test]
fn local_policies_stay_on_the_node_and_keep_the_source() {
    let [node, hub] = rules("externalTrafficPolicy: Local", &[A, B]);
    assert_eq!(connect(&node, "10.7.0.1 10.7.1.1:30080"), "10.7.2.2:8080");
    assert_eq!(connect(&node, "10.7.2.9 10.7.255.1:80"), "10.7.2.2:8080 | 10.7.3.2:8080");
    assert_eq!(connect(&hub, "10.7.0.1 10.7.255.1:80"), "10.7.2.2:8080 | 10.7.3.2:8080");
    assert_eq!(connect(&rules("externalTrafficPolicy: Local", &[B])[0], "10.7.0.1 10.7.1.1:30080"), "dropped");

    let end =
        |endpoints: &[&str]| connect(&rules("internalTrafficPolicy: Local", endpoints)[0], "10.7.2.9 10.96.0.5:80");
    assert_eq!([end(&[A, B]), end(&[B]), end(&[])], ["10.7.2.2:8080", "dropped", "refused"]);
}

#[test]
fn hints_keep_connections_near_if_every_endpoint_has_them() {
    let end = |hints: [&str; 3]| {
        let endpoints = [0, 1, 2].map(|it| format!("{{addresses: [10.7.2.{it}], hints: {{{}}}}}", hints[it]));
        let [node, _] = rules("", &endpoints.each_ref().map(String::as_str));
        connect(&node, "10.7.2.9 10.96.0.5:80").replace("10.7.2.", "").replace(":8080", "")
    };
    let (near, far) = ("forZones: [{name: a}]", "forZones: [{name: b}]");
    assert_eq!([end([near, far, near]), end([near, far, ""]), end([far; 3])], ["0 | 2", "0 | 1 | 2", "0 | 1 | 2"]);
    let [here, next, away] =
        [(near, "one"), (near, "two"), (far, "three")].map(|(zone, it)| format!("{zone}, forNodes: [{{name: {it}}}]"));
    assert_eq!([end([&here, &next, &away]), end([&next, &next, &away])], ["0", "0 | 1"]);
}

#[test]
fn source_ranges_guard_only_the_load_balancer() {
    let [node, hub] = rules("loadBalancerSourceRanges: [' 10.7.0.0/30']", &[A]);
    assert_eq!(connect(&hub, "10.7.0.1 10.7.255.1:80"), "10.7.2.2:8080 masqueraded");
    assert_eq!(connect(&node, "10.7.2.9 10.7.255.1:80"), "dropped");
    assert_eq!(connect(&node, "10.7.2.9 10.7.1.1:30080"), "10.7.2.2:8080 masqueraded");
}
