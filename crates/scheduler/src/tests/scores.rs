//! Which node each score favours, and by how much.

use std::collections::{BTreeMap, BTreeSet};

use coracle_model::Labels;
use coracle_model::views::{Taint, TaintEffect};

use super::*;
use crate::ScoringStrategy;

/// How far each node is ahead of the worst.
fn leads(snapshot: &Snapshot, pod: &Pod) -> Vec<i64> {
    let scores = snapshot.scores(pod);
    let worst = scores.iter().map(|(_, score)| *score).min().unwrap();
    scores.iter().map(|(_, score)| score - worst).collect()
}

/// It weighs nothing in the scores for resources.
fn weightless(name: &str, mut spec: Value) -> Pod {
    spec.set("containers", json!([{"image": "app", "resources": {"requests": {"cpu": "0", "memory": "0"}}}]));
    pod(name, spec)
}

#[test]
fn the_strategy_chooses_between_the_emptiest_node_and_the_fullest() {
    let even = json!({"containers": [{"resources": {"requests": {"cpu": "1", "memory": "2Gi"}}}]});
    let mut snapshot = cluster(&["a1", "a2"]);
    snapshot.add_pod(pod("db", even.clone()), "a1");
    assert_eq!(leads(&snapshot, &pod("web", even.clone())), [0, 25]);
    snapshot.set_scoring_strategy(ScoringStrategy::MostAllocated);
    assert_eq!(leads(&snapshot, &pod("web", even)), [25, 0]);
}

#[test]
fn a_soft_taint_outweighs_a_preferred_label() {
    let mut snapshot = cluster(&["b1"]);
    snapshot.add_node(Node { taints: vec![Taint::new("spot", TaintEffect::PreferNoSchedule)], ..node("a1") });
    let preference = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]});
    let spec = json!({"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 7, "preference": preference}]}}});
    assert_eq!(leads(&snapshot, &pod("web", spec)), [100, 0]);
}

#[test]
fn preferred_affinity_draws_a_pod_to_its_peers_and_them_to_it() {
    let preferring = json!({PREFERRED: [{"weight": 5, "podAffinityTerm": peers("db", ZONE)}]});
    let mut snapshot = cluster(&["a1", "a2", "b1"]);
    snapshot.add_pod(weightless("db-1", json!({})), "a1");
    let shy = weightless("web", json!({"affinity": {"podAntiAffinity": preferring}}));
    assert_eq!(leads(&snapshot, &shy), [0, 0, 200]);
    snapshot.add_pod(weightless("web", json!({"affinity": {"podAffinity": preferring}})), "b1");
    assert_eq!(leads(&snapshot, &weightless("db-2", json!({}))), [0, 0, 200]);
}

#[test]
fn the_pods_of_a_service_are_spread_by_default() {
    let mut snapshot = cluster(&["a1", "a2", "b1"]);
    let web = weightless("web-1", json!({}));
    snapshot.add_pod(web.clone(), "a1");
    assert_eq!(leads(&snapshot, &web.sibling("web-2")), [0, 0, 0]);
    let selector = (&Labels::from_iter([("app", "web")])).into();
    snapshot.set_selector(Resource::SERVICES.key("default", "web"), Some(selector));
    assert_eq!(leads(&snapshot, &web.sibling("web-2")), [0, 44, 68]);
}

#[test]
fn a_large_image_draws_a_pod_to_the_nodes_that_hold_it() {
    let mut snapshot = cluster(&["a1"]);
    snapshot.add_node(Node { images: BTreeMap::from([("app:latest".into(), 1000 << 20)]), ..node("a2") });
    assert_eq!(leads(&snapshot, &weightless("web", json!({}))), [0, 48]);
}

#[test]
fn ties_fall_by_chance() {
    let (snapshot, web) = (cluster(&["a1", "a2", "a3", "a4"]), pod("web", json!({})));
    let choices = |seed| {
        let mut chance = Chance::seeded(seed);
        (0..40).map(|_| snapshot.place(&web, &mut chance).unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(choices(1), choices(1));
    assert_eq!(BTreeSet::from_iter(choices(1)).len(), 4);
}

#[test]
fn a_large_cluster_is_sampled_across_its_zones_and_fills_to_the_last_place() {
    let mut snapshot = Snapshot::default();
    for zone in ["a", "b", "c"] {
        (0..100).for_each(|index| assert!(snapshot.add_node(node(&format!("{zone}{index}")))));
    }
    let mut spec = spreading("web", ZONE, json!({"whenUnsatisfiable": "ScheduleAnyway"}));
    spec.set("containers", cpu("4")["containers"].clone());
    let (web, mut chance) = (pod("web", spec), Chance::seeded(1));
    let mut zones = String::new();
    while let Ok(node) = snapshot.place(&web, &mut chance) {
        zones.push_str(&node[..1]);
        snapshot.add_pod(web.sibling(format!("web-{}", zones.len())), &node);
    }
    assert_eq!(zones.len(), 300);
    assert_eq!(["a", "b", "c"].map(|zone| zones[..30].matches(zone).count()), [10, 10, 10]);
}
