//! Laws that hold for any set of fields and any history of writes.

use std::collections::BTreeSet;

use coracle_model::world::Chance;

use super::*;

/// Some of `choices`, in any order.
fn some_of<T>(chance: &mut Chance, choices: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut chosen = Vec::new();
    for choice in choices {
        if chance.below(2) == 0 {
            chosen.insert(chance.below(chosen.len() + 1), choice);
        }
    }
    chosen
}

/// Its steps sort one way when escaped and another when not, and hold FieldsV1's own punctuation.
fn any_tree(chance: &mut Chance, depth: usize) -> Value {
    let steps = [".", "f:a", "f:a!", "f:a\"", "f:a#", "f:a\n", "f:\\", "f:{", "f:é}", r#"k:{"a":"\""}"#, "v:1"];
    let steps = some_of(chance, steps).into_iter().take(depth * 2);
    Value::from_iter(steps.map(|step| (step, any_tree(chance, if step == "." { 0 } else { depth - 1 }))))
}

#[test]
fn sets_combine_as_their_paths_do() {
    let paths = |set: &str| BTreeSet::from_iter(set::paths(set));
    for seed in 0..100 {
        let chance = &mut Chance::seeded(seed);
        let [left, right] = [(); 2].map(|()| set::from_tree(&any_tree(chance, 3)).unwrap());
        let (left_paths, right_paths) = (paths(&left), paths(&right));
        for (combined, expected) in [
            (set::union(&left, &right), &left_paths | &right_paths),
            (set::difference(&left, &right), &left_paths - &right_paths),
            (set::intersection(&left, &right), &left_paths & &right_paths),
        ] {
            assert_eq!(paths(&combined), expected, "seed {seed}");
            assert_eq!(set::from_tree(&set::to_tree(&combined)), Some(combined), "seed {seed}: not canonical");
        }
    }
}

fn any_deployment(chance: &mut Chance) -> Value {
    let mut containers = Vec::new();
    for name in some_of(chance, ["a", "b"]).into_iter().chain(["main"]) {
        let variables = some_of(chance, ["X", "Y", "Z"]).into_iter();
        let variables =
            Value::from_iter(variables.map(|name| json!({"name": name, "value": chance.below(2).to_string()})));
        let ports = Value::from_iter(some_of(chance, [80, 443]).into_iter().map(|port| json!({"containerPort": port})));
        let optional = [("env", variables), ("ports", ports), ("args", some_of(chance, ["p", "q"]).into())];
        let mut container = Value::from_iter(some_of(chance, optional).into_iter().filter(|(_, list)| !list.is_zero()));
        container.set("name", name);
        container.set("image", format!("image-{}", chance.below(2)));
        containers.push(container);
    }
    let mut manifest = deployment(containers.into());
    manifest.at("spec").set("replicas", [None, Some(1), Some(2)][chance.below(3)]);
    for label in some_of(chance, ["a", "b"]) {
        manifest.at("metadata").at("labels").set(label, chance.below(2).to_string());
    }
    manifest
}

/// A Deployment after some applies and edits by other managers.
async fn with_history(chance: &mut Chance) -> Subject {
    let web = Subject::new(Resource::DEPLOYMENTS).await;
    for _ in 0..3 {
        web.force(["first", "second"][chance.below(2)], any_deployment(chance)).await;
        if chance.below(2) == 0 {
            web.write("editor", None, Mutation::Patch(Patch::Strategic(any_deployment(chance)))).await.unwrap();
        }
    }
    web
}

#[tokio::test]
async fn applying_again_writes_nothing_and_anyone_may_agree() {
    for seed in 0..20 {
        let chance = &mut Chance::seeded(seed);
        let (web, manifest) = (with_history(chance).await, any_deployment(chance));
        let applied = web.force("first", manifest.clone()).await;
        assert_eq!(web.apply("first", manifest.clone()).await.unwrap().revision, applied.revision, "seed {seed}");
        let replaced = web.write("editor", None, Mutation::Replace(applied.to_served_value())).await.unwrap();
        assert_eq!(replaced.revision, applied.revision, "seed {seed}");
        assert_eq!(web.apply("newcomer", manifest).await.unwrap().body(), applied.body(), "seed {seed}");
    }
}

#[tokio::test]
async fn a_lone_applier_gets_what_a_fresh_create_would() {
    for seed in 0..20 {
        let chance = &mut Chance::seeded(seed);
        let (used, fresh) = (Subject::new(Resource::DEPLOYMENTS).await, Subject::new(Resource::DEPLOYMENTS).await);
        used.apply("only", any_deployment(chance)).await.unwrap();
        let manifest = any_deployment(chance);
        let (used, fresh) =
            (used.apply("only", manifest.clone()).await.unwrap(), fresh.apply("only", manifest).await.unwrap());
        let state = |object: &Object| (object.to_value().remove("spec"), object.meta.labels.clone(), owners(object));
        assert_eq!(state(&used), state(&fresh), "seed {seed}");
    }
}

#[tokio::test]
async fn an_apply_conflicts_unless_force_would_change_nobody_elses_field() {
    for seed in 0..20 {
        let chance = &mut Chance::seeded(seed);
        let (web, manifest) = (with_history(chance).await, any_deployment(chance));
        let before = web.patch("reader", json!({})).await;
        let outcome = web.apply("newcomer", manifest.clone()).await;
        let mut others = owners(&*web.force("newcomer", manifest).await);
        others.retain(|entry| !entry.starts_with("newcomer"));
        assert_eq!(outcome.is_ok(), others == owners(&before), "seed {seed}");
    }
}
