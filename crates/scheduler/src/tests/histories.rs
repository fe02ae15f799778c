//! Seeded random histories: whatever a snapshot has been through, it answers as a fresh one does.

use std::collections::{BTreeMap, BTreeSet};

use coracle_model::Labels;
use coracle_model::views::{Taint, TaintEffect};

use super::*;

const APPS: [&str; 3] = ["web", "db", "cache"];
const NODES: [&str; 7] = ["a1", "a2", "a3", "b1", "b2", "c1", "c2"];

pub fn pick<T: Clone>(chance: &mut Chance, choices: &[T]) -> T {
    choices[chance.below(choices.len())].clone()
}

pub fn random_manifest(chance: &mut Chance) -> Value {
    let (app, topology) = (pick(chance, &APPS), pick(chance, &[HOST, ZONE]));
    let policies = json!({
        "nodeTaintsPolicy": pick(chance, &["Honor", "Ignore"]),
        "whenUnsatisfiable": pick(chance, &["DoNotSchedule", "ScheduleAnyway"]),
    });
    let preferred = json!({PREFERRED: [{"weight": 3, "podAffinityTerm": peers(app, topology)}]});
    let rules = [
        json!({"nodeSelector": {ZONE: "a"}}),
        spreading(app, topology, policies),
        json!({"affinity": {"podAffinity": {REQUIRED: [peers(app, topology)]}, "podAntiAffinity": preferred}}),
        json!({"affinity": {"podAntiAffinity": {REQUIRED: [peers(app, topology)]}, "podAffinity": preferred}}),
    ];
    let mut spec = pick(chance, &rules);
    spec.set("containers", cpu(pick(chance, &["0", "1", "3"]))["containers"].clone());
    pod_manifest(pick(chance, &APPS), spec)
}

fn random_node(chance: &mut Chance) -> Node {
    let mut node = node(pick(chance, &NODES));
    match chance.below(6) {
        0 => node.taints.push(Taint::new("dedicated", TaintEffect::NoSchedule)),
        1 => node.labels = Labels::from_iter([(HOST, node.name.clone())]),
        _ => {}
    }
    node
}

fn rebuilt(snapshot: &Snapshot) -> Snapshot {
    let mut fresh = Snapshot::default();
    for host in snapshot.hosts() {
        fresh.add_node(host.node.clone());
        host.pods.iter().for_each(|pod| fresh.add_pod(pod.clone(), &host.node.name));
    }
    fresh
}

#[test]
fn kept_plans_give_the_answers_of_a_fresh_snapshot() {
    let (mut placed, mut refused) = (0, 0);
    for seed in 0..30 {
        let chance = &mut Chance::seeded(seed);
        let templates = [(); 5].map(|()| Pod::from_template("default", "new", &random_manifest(chance)).unwrap());
        let mut snapshot = Snapshot::default();
        for _ in 0..100 {
            let name = format!("pod-{}", chance.below(12));
            match chance.below(16) {
                0 => drop(snapshot.remove_node(pick(chance, &NODES))),
                1..4 => drop(snapshot.add_node(random_node(chance))),
                4..8 => drop(snapshot.remove_pod(&key(&name))),
                _ => snapshot.add_pod(pick(chance, &templates).sibling(name), pick(chance, &NODES)),
            }
            let (pod, fresh) = (pick(chance, &templates), rebuilt(&snapshot));
            let scores = BTreeMap::from_iter(snapshot.scores(&pod));
            assert_eq!(scores, BTreeMap::from_iter(fresh.scores(&pod)), "seed {seed}");
            assert!(BTreeSet::from_iter(fitting(&fresh, &pod)).iter().eq(scores.keys()), "seed {seed}");
            match snapshot.place(&pod, chance) {
                Ok(node) => {
                    assert_eq!(scores.get(&node), scores.values().max(), "seed {seed}");
                    placed += 1;
                }
                Err(refusal) => {
                    assert_eq!(refusal.to_string(), message(&fresh, &pod), "seed {seed}");
                    refused += 1;
                }
            }
        }
    }
    assert!(placed > 500 && refused > 500, "{placed} placed, {refused} refused");
}
