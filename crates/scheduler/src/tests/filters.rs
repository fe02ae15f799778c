//! Each filter, with the objects that its refusal names and the message that it gives.

use coracle_model::Labels;
use coracle_model::views::{Taint, TaintEffect};

use super::*;
use crate::{Refusal, Shortage};

fn tainted(name: &str) -> Node {
    Node { taints: vec![Taint::new("dedicated", TaintEffect::NoSchedule)], ..node(name) }
}

#[test]
fn the_message_counts_each_reason_and_says_what_preemption_would_do() {
    let mut snapshot = cluster(&["a1"]);
    snapshot.add_node(tainted("a2"));
    snapshot.add_node(Node { unschedulable: true, ..tainted("a3") });
    snapshot.add_pod(pod("db", cpu("3")), "a1");
    let web = pod("web", cpu("2"));
    assert_eq!(
        message(&snapshot, &web),
        "0/3 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint(s), 1 node(s) were \
         unschedulable. no new claims to deallocate, preemption: 0/3 nodes are available: 1 No preemption victims \
         found for incoming pod, 2 Preemption is not helpful for scheduling."
    );
    let shortage = Shortage { resource: "cpu".into(), requested: 2000, used: 3000, allocatable: 4000 };
    assert_eq!(snapshot.check(&web, "a1"), Err(Refusal::Resources(vec![shortage])));
    assert_eq!(message(&Snapshot::default(), &web), "no nodes available to schedule pods");
}

#[test]
fn tolerations_get_a_pod_past_taints_and_cordons() {
    let mut snapshot = Snapshot::default();
    snapshot.add_node(Node { unschedulable: true, ..tainted("a1") });
    assert_eq!(fitting(&snapshot, &pod("web", json!({"tolerations": [{"operator": "Exists"}]}))), ["a1"]);
}

#[test]
fn a_pod_goes_only_to_the_node_that_it_names() {
    let snapshot = cluster(&["a1", "a2"]);
    let named = |names: &[&str]| {
        let field = |name: &&str| json!({"key": "metadata.name", "operator": "In", "values": [name]});
        let term = json!({"matchFields": names.iter().map(field).collect::<Vec<_>>()});
        pod("daemon", json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}))
    };
    for pod in [named(&["a2"]), pod("web", json!({"nodeName": "a2"}))] {
        assert_eq!(snapshot.place(&pod, &mut Chance::seeded(1)), Ok("a2".into()));
        assert!(pod.matches_node(&node("a2")) && !pod.matches_node(&node("a1")));
    }
    assert!(message(&snapshot, &named(&["gone"])).contains(": 2 node(s) didn't satisfy plugin(s) [NodeAffinity]."));
    assert!(message(&snapshot, &named(&["a1", "a2"])).contains(": pod affinity terms conflict."));
}

#[test]
fn host_ports_conflict_by_protocol_and_address() {
    let listening = |name, address, protocol| {
        pod(name, json!({"containers": [{"ports": [{"hostPort": 80, "hostIP": address, "protocol": protocol}]}]}))
    };
    let mut snapshot = cluster(&["a1"]);
    snapshot.add_pod(listening("proxy", "10.0.0.1", "TCP"), "a1");
    assert_eq!(snapshot.check(&listening("web", "10.0.0.2", "TCP"), "a1"), Ok(()));
    assert_eq!(snapshot.check(&listening("web", "", "UDP"), "a1"), Ok(()));
    let refusal = snapshot.check(&listening("web", "", ""), "a1");
    assert!(matches!(refusal, Err(Refusal::HostPort { holder, .. }) if holder == Some(key("proxy"))));
}

#[test]
fn a_tainted_node_is_an_empty_domain_unless_taints_are_honoured() {
    let mut snapshot = cluster(&["a1"]);
    snapshot.add_node(tainted("a2"));
    snapshot.add_pod(pod("web-1", json!({})), "a1");
    let skew = Refusal::TopologySkew { constraint: 0, matching: 1, minimum: 0, domains: 2 };
    assert_eq!(snapshot.check(&pod("web-2", spreading("web", HOST, json!({}))), "a1"), Err(skew));
    assert_eq!(fitting(&snapshot, &pod("web-2", spreading("web", HOST, json!({"nodeTaintsPolicy": "Honor"})))), ["a1"]);
    let too_few = spreading("web", HOST, json!({"nodeTaintsPolicy": "Honor", "minDomains": 2}));
    assert!(fitting(&snapshot, &pod("web-2", too_few)).is_empty());
}

#[test]
fn spreading_overlooks_terminating_pods_and_other_revisions() {
    let revision = |name, hash: &str| {
        let mut manifest = pod_manifest(name, spreading("web", ZONE, json!({"matchLabelKeys": ["hash"]})));
        manifest["metadata"]["labels"].set("hash", hash);
        Pod::from_template("default", name, &manifest).unwrap()
    };
    let mut snapshot = cluster(&["a1", "b1"]);
    snapshot.add_pod(revision("web-1", "old"), "a1");
    snapshot.add_pod(revision("web-2", "old").with_template(|template| template.terminating = true), "b1");
    assert_eq!(fitting(&snapshot, &revision("web-3", "old")), ["b1"]);
    assert_eq!(fitting(&snapshot, &revision("web-3", "new")), ["a1", "b1"]);
}

#[test]
fn the_first_pod_that_wants_its_own_kind_goes_anywhere_and_the_next_follows_it() {
    let mut snapshot = cluster(&["a1", "a2", "b1"]);
    let gregarious = pod("web-1", json!({"affinity": {"podAffinity": {REQUIRED: [peers("web", ZONE)]}}}));
    assert_eq!(fitting(&snapshot, &gregarious).len(), 3);
    snapshot.add_pod(gregarious.clone(), "a2");
    assert_eq!(fitting(&snapshot, &gregarious.sibling("web-2")), ["a1", "a2"]);
}

#[test]
fn anti_affinity_works_both_ways_and_names_the_pod_in_the_way() {
    let loner = pod("db", json!({"affinity": {"podAntiAffinity": {REQUIRED: [peers("web", ZONE)]}}}));
    let web = pod("web", json!({}));
    let mut snapshot = cluster(&["a1", "a2", "b1"]);
    snapshot.add_pod(web.clone(), "a1");
    assert_eq!(snapshot.check(&loner, "a2"), Err(Refusal::PodAntiAffinity { term: 0, peer: Some(key("web")) }));
    snapshot.remove_pod(&web.key);
    snapshot.add_pod(loner, "a1");
    assert_eq!(snapshot.check(&web, "a2"), Err(Refusal::PeersAntiAffinity { peer: Some(key("db")) }));
    assert_eq!(fitting(&snapshot, &web), ["b1"]);
}

#[test]
fn a_namespace_selector_follows_the_labels_of_namespaces() {
    let mut term = peers("db", HOST);
    term.set("namespaceSelector", json!({"matchLabels": {"team": "data"}}));
    let web = pod("web", json!({"affinity": {"podAffinity": {REQUIRED: [term]}}}));
    let mut snapshot = cluster(&["a1", "a2"]);
    snapshot.add_pod(pod("db", json!({})), "a1");
    snapshot.add_pod(Pod::from_template("other", "db", &pod_manifest("db", json!({}))).unwrap(), "a2");
    assert!(fitting(&snapshot, &web).is_empty());
    snapshot.set_namespace("other".into(), Labels::from_iter([("team", "data")]));
    assert_eq!(fitting(&snapshot, &web), ["a2"]);
}

#[test]
fn pods_count_whenever_their_node_is_there() {
    let mut snapshot = Snapshot::default();
    snapshot.add_pod(pod("db", cpu("4")), "a1");
    for _ in 0..2 {
        snapshot.add_node(node("a1"));
        assert_eq!(snapshot.first_fit(&pod("web", cpu("1")), ["a1"]), None);
        snapshot.remove_node("a1");
    }
    assert!(snapshot.remove_pod(&key("db")).is_some());
    snapshot.add_node(node("a1"));
    assert_eq!(snapshot.first_fit(&pod("web", cpu("1")), ["gone", "a1"]), Some("a1"));
}
