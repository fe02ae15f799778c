//! Objects that no API server would have taken.

use coracle_model::world::Chance;

use super::*;

fn pointers(value: &Value, path: &str, all: &mut Vec<String>) {
    let items = value.items().iter().enumerate().map(|(index, item)| (index.to_string(), item));
    for (step, inner) in value.members().map(|(key, it)| (key.replace('/', "~1"), it)).chain(items) {
        all.push(format!("{path}/{step}"));
        pointers(inner, &format!("{path}/{step}"), all);
    }
}

#[test]
fn any_value_in_any_field_still_gets_an_answer() {
    let odd =
        [json!(null), json!(i64::MAX), json!(i64::MIN), json!(-1), json!("é"), json!("9Ei"), json!([1]), json!({})];
    let clusters = [
        foreign::kops(),
        foreign::idle(),
        pods::crashing(),
        pods::guarded(),
        storage::mounting(),
        storage::unbound("storageClassName: nsf"),
    ];
    let mut chance = Chance::seeded(7);
    for mut cluster in clusters.iter().cycle().take(400).cloned() {
        let (mut objects, mut places) = (Value::from(cluster.objects), Vec::new());
        pointers(&objects, "", &mut places);
        for _ in 0..4 {
            let (place, value) = (&places[chance.below(places.len())], &odd[chance.below(odd.len())]);
            objects.pointer_mut(place).into_iter().for_each(|it| *it = value.clone());
        }
        cluster.objects = objects.items().to_vec();
        let explanation = cluster.survey();
        assert!(explanation.findings.iter().all(|it| !it.symptoms.is_empty()), "{explanation}");
        assert!(!explanation.to_string().is_empty());
    }
}
