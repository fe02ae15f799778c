//! Edits the `conditions` of a status.

use serde_json::Value;

use crate::json::Json;
use crate::time::{self, Timestamp};

pub fn find<'a>(status: &'a Value, name: &str) -> Option<&'a Value> {
    status["conditions"].items().iter().find(|condition| condition["type"] == name)
}

/// Adds `condition`, or replaces the one of its type. Its `lastTransitionTime` is when its status last changed.
pub fn set(status: &mut Value, mut condition: Value, now: Timestamp) {
    let known = status.items_at("conditions").iter_mut().find(|known| known["type"] == condition["type"]);
    let unchanged = known.as_ref().filter(|known| known["status"] == condition["status"]);
    condition.set(
        "lastTransitionTime",
        unchanged.map_or_else(|| time::format(now).into(), |known| known["lastTransitionTime"].clone()),
    );
    match known {
        Some(known) => *known = condition,
        None => status.push_to("conditions", condition),
    }
}

pub fn remove(status: &mut Value, name: &str) {
    if let Some(conditions) = status.get_mut("conditions").and_then(Value::as_array_mut) {
        conditions.retain(|condition| condition["type"] != name);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_change_of_status_is_a_transition() {
        let mut status = Value::Null;
        let mut transition = |second, value: &str, reason: &str| {
            set(
                &mut status,
                json!({"type": "Ready", "status": value, "reason": reason}),
                Timestamp::from_second(second).unwrap(),
            );
            find(&status, "Ready").unwrap()["lastTransitionTime"].text().parse::<Timestamp>().unwrap().as_second()
        };
        assert_eq!([transition(1, "False", "a"), transition(2, "False", "b"), transition(3, "True", "b")], [1, 1, 3]);
    }
}
