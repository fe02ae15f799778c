//! The choice of victims, and the room that is kept for the pod that displaced them.

use coracle_model::Labels;
use coracle_model::time::Timestamp;

use super::*;
use crate::{Budget, Preemption};

fn ranked(name: &str, priority: i32, cores: &str) -> Pod {
    pod(name, cpu(cores)).with_template(|template| template.priority = priority)
}

fn filled(pods: &[(&str, i32, &str, &str)]) -> Snapshot {
    let mut snapshot = cluster(&["a1", "a2"]);
    pods.iter().for_each(|(name, priority, cores, node)| snapshot.add_pod(ranked(name, *priority, cores), node));
    snapshot
}

/// Each pod started at the second that its name ends with.
fn victims(snapshot: &Snapshot, pod: &Pod, budgets: &[Budget]) -> Vec<String> {
    let start = |pod: &Pod| Timestamp::from_second(pod.key.name.rsplit('-').next()?.parse().ok()?).ok();
    let victims = snapshot.preempt(pod, budgets, start, &mut Chance::seeded(1)).unwrap();
    victims.pods.iter().map(|victim| victim.key.name.to_string()).collect()
}

fn outlook(snapshot: &Snapshot, pod: &Pod) -> Preemption {
    snapshot.place(pod, &mut Chance::seeded(1)).unwrap_err().preemption
}

#[test]
fn two_humble_victims_go_before_one_of_higher_priority() {
    let snapshot =
        filled(&[("db", 5, "4", "a1"), ("web-1", 1, "1", "a2"), ("web-2", 1, "1", "a2"), ("api", 3, "2", "a2")]);
    assert_eq!(victims(&snapshot, &ranked("urgent", 9, "2"), &[]), ["web-1", "web-2"]);
    assert_eq!(message(&snapshot, &ranked("urgent", 9, "2")), "0/2 nodes are available: 2 Insufficient cpu.");
}

#[test]
fn among_equals_the_youngest_goes() {
    let snapshot =
        filled(&[("web-1", 0, "2", "a1"), ("web-4", 0, "2", "a1"), ("web-2", 0, "2", "a2"), ("web-3", 0, "2", "a2")]);
    assert_eq!(victims(&snapshot, &ranked("urgent", 9, "2"), &[]), ["web-4"]);
}

#[test]
fn a_budget_is_broken_only_where_nothing_else_makes_room() {
    let selector = (&Labels::from_iter([("app", "web")])).into();
    let strict = [Budget { namespace: "default".into(), selector, ..Budget::default() }];
    let snapshot = filled(&[("web", 1, "4", "a1"), ("db", 5, "4", "a2")]);
    assert_eq!(victims(&snapshot, &ranked("urgent", 9, "2"), &strict), ["db"]);
    assert_eq!(victims(&snapshot, &ranked("urgent", 4, "2"), &strict), ["web"]);
    let lenient = [Budget { disruptions_allowed: 1, ..strict[0].clone() }];
    assert_eq!(victims(&snapshot, &ranked("urgent", 9, "2"), &lenient), ["web"]);
}

#[test]
fn a_victim_can_be_in_the_way_by_anti_affinity_alone() {
    let mut snapshot = cluster(&["a1"]);
    snapshot.add_pod(pod("web", json!({})), "a1");
    snapshot.add_pod(pod("db", json!({})), "a1");
    let urgent =
        pod("urgent", json!({"priority": 1, "affinity": {"podAntiAffinity": {REQUIRED: [peers("db", HOST)]}}}));
    assert_eq!(victims(&snapshot, &urgent, &[]), ["db"]);
    assert!(fitting(&snapshot, &urgent).is_empty(), "trying must leave the counts as they were");
}

#[test]
fn the_message_says_why_evicting_would_not_help() {
    let snapshot = filled(&[("web", 1, "1", "a1"), ("db-1", 9, "3", "a1"), ("db-2", 9, "3", "a2")]);
    assert!(message(&snapshot, &ranked("urgent", 5, "2")).ends_with(
        "preemption: 0/2 nodes are available: 1 Insufficient cpu, 1 No preemption victims found for incoming pod."
    ));
    assert!(message(&snapshot, &ranked("urgent", 5, "5")).ends_with("2 Preemption is not helpful for scheduling."));
    let polite = ranked("urgent", 10, "2").with_template(|template| template.never_preempts = true);
    assert!(message(&snapshot, &polite).ends_with("preemption: not eligible due to preemptionPolicy=Never."));
}

#[test]
fn a_nominee_waits_for_its_victims_and_keeps_the_room_from_all_but_its_betters() {
    let mut snapshot = filled(&[("db", 99, "4", "a2")]);
    let leaving = ranked("web", 0, "4").with_template(|template| template.terminating = true);
    snapshot.add_pod(Pod { preempted: true, ..leaving }, "a1");
    let nominee = Pod { nominated_node: "a1".into(), ..ranked("urgent", 5, "4") };
    snapshot.add_nominee(&nominee);
    assert_eq!(outlook(&snapshot, &nominee), Preemption::UnderWay);
    snapshot.remove_pod(&key("web"));
    assert!(matches!(outlook(&snapshot, &ranked("rival", 5, "1")), Preemption::Futile { .. }));
    assert_eq!(fitting(&snapshot, &ranked("better", 6, "1")), ["a1"]);
    assert_eq!(fitting(&snapshot, &nominee), ["a1"]);
    snapshot.remove_nominee(&nominee);
    assert_eq!(snapshot.scores(&ranked("rival", 5, "1")).len(), 1);
}
