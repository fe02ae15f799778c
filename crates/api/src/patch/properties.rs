//! Laws that hold for any patch.

use coracle_model::json::Json;
use coracle_model::schema::message_for;
use coracle_model::world::Chance;
use serde_json::{Value, json};

use super::Patch;

const SEEDS: u64 = 300;

fn patched(target: &Value, patch: &Patch) -> crate::Result<Value> {
    let mut target = target.clone();
    patch.apply(message_for("v1", "Pod"), &mut target).map(|()| target)
}

/// Any JSON, with `names` for its members and strings.
fn any_value(chance: &mut Chance, names: &[&str], depth: usize) -> Value {
    let name = |chance: &mut Chance| names[chance.below(names.len())];
    match chance.below(if depth == 0 { 3 } else { 8 }) {
        0 => Value::Null,
        1 => chance.below(2).into(),
        2 => name(chance).into(),
        3 | 4 => (0..chance.below(4)).map(|_| any_value(chance, names, depth - 1)).collect(),
        _ => (0..chance.below(4)).map(|_| (name(chance), any_value(chance, names, depth - 1))).collect(),
    }
}

fn any_pod(chance: &mut Chance) -> Value {
    let mut containers = Vec::new();
    for name in ["a", "b", "c", "d"] {
        if chance.below(2) == 0 {
            let container = json!({"name": name, "image": chance.name_suffix(), "args": [chance.name_suffix()]});
            containers.insert(chance.below(containers.len() + 1), container);
        }
    }
    json!({"spec": {"containers": containers}})
}

#[test]
fn a_merge_patch_is_idempotent() {
    for seed in 0..SEEDS {
        let chance = &mut Chance::seeded(seed);
        let [target, patch] = [(); 2].map(|()| any_value(chance, &["a", "b"], 4));
        let patch = Patch::Merge(patch);
        let once = patched(&target, &patch).unwrap();
        assert_eq!(patched(&once, &patch).unwrap(), once, "seed {seed}");
    }
}

#[test]
fn the_json_patch_between_two_values_leads_from_one_to_the_other() {
    for seed in 0..SEEDS {
        let chance = &mut Chance::seeded(seed);
        let [from, to] = [(); 2].map(|()| any_value(chance, &["a", "b/c", "~", "0", ""], 4));
        let patch = Patch::json(json!(json_patch::diff(&from, &to))).unwrap();
        assert_eq!(patched(&from, &patch).unwrap(), to, "seed {seed}");
    }
}

#[test]
fn a_strategic_patch_is_idempotent_keeps_its_order_and_leaves_other_items_alone() {
    for seed in 0..SEEDS {
        let chance = &mut Chance::seeded(seed);
        let (pod, change) = (any_pod(chance), any_pod(chance));
        let patch = Patch::Strategic(change.clone());
        let once = patched(&pod, &patch).unwrap();
        assert_eq!(patched(&once, &patch).unwrap(), once, "seed {seed}");

        let stated = change["spec"]["containers"].items();
        let is_stated = |item: &Value| stated.iter().any(|other| other["name"] == item["name"]);
        let split = |pod: &Value| -> (Vec<_>, Vec<_>) {
            pod["spec"]["containers"].items().iter().cloned().partition(is_stated)
        };
        assert_eq!(split(&once), (stated.to_vec(), split(&pod).1), "seed {seed}");
    }
}

#[test]
fn a_nonsensical_strategic_patch_gives_an_object_or_a_refusal() {
    const NAMES: [&str; 10] = [
        "containers",
        "volumes",
        "name",
        "a",
        "delete",
        "replace",
        "$patch",
        "$retainKeys",
        "$setElementOrder/containers",
        "$deleteFromPrimitiveList/containers",
    ];
    for seed in 0..SEEDS * 10 {
        let chance = &mut Chance::seeded(seed);
        match patched(&any_pod(chance), &Patch::Strategic(json!({"spec": any_value(chance, &NAMES, 3)}))) {
            Ok(pod) => assert!(pod.is_object(), "seed {seed}"),
            Err(refusal) => assert!(matches!(refusal.reason.code(), 400 | 422 | 500), "seed {seed}"),
        }
    }
}
