//! Compares an object with a part of one.

use coracle_model::json::Json;
use serde_json::Value;

use crate::words;

/// Where `actual` is not as `wanted` says, in words. None means that it matches.
pub fn differences(wanted: &Value, actual: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare(wanted, actual, "", &mut found);
    found
}

fn compare(wanted: &Value, actual: &Value, path: &str, found: &mut Vec<String>) {
    match wanted {
        _ if matches(wanted, actual) => {}
        Value::Object(members) if actual.is_object() => {
            let dot = if path.is_empty() { "" } else { "." };
            members.iter().for_each(|(key, part)| compare(part, &actual[key], &format!("{path}{dot}{key}"), found));
        }
        Value::Array(items) if !items.is_empty() && !actual.items().is_empty() => {
            for item in items {
                let against = |(index, candidate)| {
                    let mut found = Vec::new();
                    compare(item, candidate, &format!("{path}[{index}]"), &mut found);
                    // Of two conditions, the one of the same type is nearer than the one of the same status.
                    let is_another =
                        ["type", "name", "key"].iter().any(|it| !item[it].is_null() && item[it] != candidate[it]);
                    (is_another, found)
                };
                let nearest = actual.items().iter().enumerate().map(against).min_by_key(|it| (it.0, it.1.len()));
                match nearest {
                    Some((false, differences)) => found.extend(differences),
                    _ => found.push(format!("{path} has no {}", show(item))),
                }
            }
        }
        _ => found.push(format!("{path} is {}, not {}", show(actual), show(wanted))),
    }
}

pub fn matches(wanted: &Value, actual: &Value) -> bool {
    match (wanted, actual) {
        (Value::Object(members), Value::Object(_)) => members.iter().all(|(key, part)| matches(part, &actual[key])),
        // A container that runs has no `terminated`, which must not pass for one with `exitCode: 0`.
        (Value::Object(members), Value::Null) => !members.is_empty() && members.values().all(asks_for_absence),
        (Value::Array(items), Value::Array(present)) if !items.is_empty() => {
            items.iter().all(|item| present.iter().any(|candidate| matches(item, candidate)))
        }
        // The API leaves out what is zero.
        (_, Value::Null) => wanted.is_zero(),
        (Value::Number(wanted), Value::Number(actual)) if wanted.is_f64() || actual.is_f64() => {
            wanted.as_f64() == actual.as_f64()
        }
        _ => wanted == actual,
    }
}

fn asks_for_absence(wanted: &Value) -> bool {
    wanted.is_null() || wanted.is_object() && matches(wanted, &Value::Null)
}

fn show(value: &Value) -> String {
    if value.is_null() { "absent".to_owned() } else { words::short(words::flow(value, None)) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod() -> Value {
        let conditions = json!([{"type": "Scheduled", "status": "True"}, {"type": "Ready", "status": "False"}]);
        json!({"spec": {}, "status": {"phase": "Pending", "conditions": conditions, "state": {"running": {}}}})
    }

    #[test]
    fn zero_and_null_match_what_is_left_out_but_a_mapping_must_be_there() {
        let fits = |status| matches(&json!({"status": status}), &pod());
        assert!(fits(
            json!({"restarts": 0, "reason": null, "ips": [], "notes": {"a": null}, "state": {"running": {}}})
        ));
        assert!(!fits(json!({"state": {"terminated": {"exitCode": 0}}})));
        assert!(!fits(json!({"state": {"waiting": {}}})));
        assert!(!fits(json!({"conditions": []})) && !fits(json!({"phase": null})));
    }

    #[test]
    fn a_difference_in_a_list_is_told_of_the_item_that_was_meant() {
        let conditions = json!([{"type": "Ready", "status": "True"}, {"type": "Lost"}, {"type": "Scheduled"}]);
        let wanted = json!({"spec": {"nodeName": "a"}, "status": {"conditions": conditions}});
        let told = [
            "spec.nodeName is absent, not a",
            "status.conditions[1].status is False, not True",
            "status.conditions has no {type: Lost}",
        ];
        assert_eq!(differences(&wanted, &pod()), told);
    }
}
