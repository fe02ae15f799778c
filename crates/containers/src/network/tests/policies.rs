//! What NetworkPolicies let through.

use std::sync::Arc;

use coracle_reconcile::rig::Rig;

use super::trace::trace;
use crate::network::attachment::Attachment;
use crate::network::policy::enforce;
use crate::network::rules::{Hook, Ruleset};

/// `web` is .1 and `db` .2 in `default`, and another `web` .3 in `kube-system`. Each names the port 8000 + that `main`.
async fn assert_policy(spec: &str, passing: &[&str], dropped: &[&str]) {
    let (rig, mut pods) = (Rig::new(1).await, Vec::new());
    for (number, namespace, app) in [(1, "default", "web"), (2, "default", "db"), (3, "kube-system", "web")] {
        let metadata = format!("{{name: {app}, namespace: {namespace}, labels: {{app: {app}}}}}");
        let container = format!("{{name: c, image: i, ports: [{{name: main, containerPort: 800{number}}}]}}");
        let pod = format!("{{apiVersion: v1, kind: Pod, metadata: {metadata}, spec: {{containers: [{container}]}}}}");
        pods.push(Arc::new(Attachment::new(&*rig.create(&pod).await, [10, 7, 2, number].into())));
    }
    let head = "apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: it}";
    rig.create(&format!("{{{head}, spec: {{{spec}}}}}")).await;
    let mut ruleset = Ruleset::default();
    enforce(&mut ruleset, &rig.cache, &pods, || pods.clone());
    for (connections, end) in [(passing, "passes"), (dropped, "dropped")] {
        for connection in connections {
            assert_eq!(trace(&ruleset, Hook::Forwarding, &connection.replace(" .", " 10.7.2.")), end, "{connection}");
        }
    }
}

#[tokio::test]
async fn an_empty_policy_closes_ingress_in_its_namespace() {
    assert_policy("podSelector: {}", &["tcp .1 .3:80", "tcp .1 .1:80"], &["tcp .1 .2:80", "udp .3 .1:53"]).await;
}

#[tokio::test]
async fn a_pod_selector_alone_stays_in_the_namespace() {
    let spec = "podSelector: {matchLabels: {app: db}}, ingress: [{from: [{podSelector: {matchLabels: {app: web}}}]}]";
    assert_policy(spec, &["tcp .1 .2:80", "tcp .2 .1:80"], &["tcp .3 .2:80", "tcp 10.7.0.1 .2:80"]).await;
}

#[tokio::test]
async fn ports_go_by_name_range_and_protocol() {
    let spec = "podSelector: {}, ingress: [{ports: [{port: main}, {port: 90, endPort: 99}, {protocol: UDP}]}]";
    let passing = ["tcp .3 .1:8001", "tcp .3 .2:8002", "tcp .3 .1:90", "tcp .3 .1:99", "udp .3 .1:7"];
    assert_policy(spec, &passing, &["tcp .3 .1:8002", "tcp .3 .1:89", "tcp .3 .1:100"]).await;
}

#[tokio::test]
async fn egress_names_the_ports_of_its_peers_and_blocks_have_holes() {
    let spec = "podSelector: {matchLabels: {app: web}}, policyTypes: [Egress], egress: [
        {to: [{namespaceSelector: {}}], ports: [{port: main}]},
        {to: [{ipBlock: {cidr: 192.0.2.0/24, except: [192.0.2.128/25]}}]}]";
    let passing = ["tcp .1 .2:8002", "tcp .1 .3:8003", "tcp .1 192.0.2.127:1", "tcp .2 .1:1"];
    assert_policy(spec, &passing, &["tcp .1 .2:8003", "tcp .1 192.0.2.128:1", "udp .1 10.96.0.10:53"]).await;
}

#[tokio::test]
async fn the_usual_rule_for_dns_opens_the_nameserver() {
    let spec = "podSelector: {}, policyTypes: [Egress], egress: [{ports: [{port: 53, protocol: UDP}], to: [{
        namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}},
        podSelector: {matchLabels: {k8s-app: kube-dns}}}]}]";
    assert_policy(spec, &["udp .1 10.96.0.10:53"], &["tcp .1 10.96.0.10:53", "udp .1 .3:53"]).await;
}
