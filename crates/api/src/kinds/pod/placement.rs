//! The rules of what else the scheduler reads: gates, spread constraints, tolerations and preemption.

use coracle_model::json::Json;
use coracle_model::names;
use rustc_hash::{FxHashMap, FxHashSet};

use super::affinity;
use crate::validation::{Fault, Field, metadata};

pub fn validate(spec: Field) {
    let mut gates = FxHashSet::default();
    for gate in spec.get("schedulingGates").each() {
        let name = gate.showing(&gate.value["name"]);
        name.must_pass(names::qualified_name);
        if !gates.insert(name.text()) {
            name.duplicate();
        }
    }
    spec.optional("topologySpreadConstraints").into_iter().for_each(spread_constraints);
    tolerations(spec.get("tolerations"));
    if let Some(policy) = spec.optional("preemptionPolicy") {
        policy.must_be_set_to_one_of(&["PreemptLowerPriority", "Never"]);
    }
}

fn spread_constraints<'a>(constraints: Field<'a>) {
    let identity = |it: Field<'a>| (it.value["topologyKey"].text(), it.value["whenUnsatisfiable"].text());
    let last_places: FxHashMap<_, _> = constraints.each().map(identity).zip(0..).collect();
    for (place, constraint) in constraints.each().enumerate() {
        let (key, action) = identity(constraint);
        constraint.get("maxSkew").must_be_positive();
        if key.is_empty() {
            constraint.get("topologyKey").required("can not be empty");
        }
        constraint.get("whenUnsatisfiable").must_be_one_of(&["DoNotSchedule", "ScheduleAnyway"]);
        if last_places.get(&(key, action)) != Some(&place) {
            let pair = format!("{{{key}, {action}}}");
            constraint.get("{topologyKey, whenUnsatisfiable}").report(Fault::Duplicate, Some(pair.into()), "");
        }
        if let Some(domains) = constraint.optional("minDomains") {
            domains.must_be_positive();
            if action != "DoNotSchedule" {
                domains
                    .invalid(format_args!("can only use minDomains if whenUnsatisfiable=DoNotSchedule, not {action}"));
            }
        }
        for policy in ["nodeAffinityPolicy", "nodeTaintsPolicy"].into_iter().filter_map(|it| constraint.optional(it)) {
            policy.must_be_one_of(&["Honor", "Ignore"]);
        }
        affinity::label_keys(constraint);
        metadata::label_selector(constraint.get("labelSelector"));
    }
}

pub fn tolerations(tolerations: Field) {
    for toleration in tolerations.each() {
        let (operator, effect) = (toleration.get("operator"), toleration.get("effect"));
        match toleration.optional("key") {
            Some(key) => key.must_pass(names::qualified_name),
            None if operator.text() == "Exists" => {}
            None => operator.invalid_value(
                operator.text(),
                r#"operator must be Exists when `key` is empty, which means "match all values and all keys""#,
            ),
        }
        if !toleration["tolerationSeconds"].is_null() && effect.text() != "NoExecute" {
            effect.invalid_value(effect.text(), "effect must be 'NoExecute' when `tolerationSeconds` is set");
        }
        let value = toleration["value"].text();
        let problem = match operator.text() {
            "" | "Equal" => names::label_value(value).join(";"),
            "Exists" if !value.is_empty() => "value must be empty when `operator` is 'Exists'".to_owned(),
            _ => {
                operator.must_be_one_of(&["Equal", "Exists"]);
                String::new()
            }
        };
        if !problem.is_empty() {
            operator.invalid_value(value, problem);
        }
        if !effect.is_zero() {
            effect.must_be_one_of(&["NoSchedule", "PreferNoSchedule", "NoExecute"]);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kinds::pod::tests::blamed_in_spec;

    #[test]
    fn the_earlier_of_two_like_constraints_is_blamed() {
        let constraint = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"});
        assert_eq!(
            blamed_in_spec(json!({"topologySpreadConstraints": [constraint, constraint]})),
            ["spec.topologySpreadConstraints[0].{topologyKey, whenUnsatisfiable} Duplicate"]
        );
    }

    #[test]
    fn a_toleration_without_a_key_must_tolerate_everything() {
        let tolerations = json!([{"operator": "Exists"}, {"value": "a"}]);
        assert_eq!(blamed_in_spec(json!({"tolerations": tolerations})), ["spec.tolerations[1].operator Invalid"]);
    }
}
