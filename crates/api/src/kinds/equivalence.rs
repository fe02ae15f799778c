//! Equality as upstream's update rules see it, where `1Ki` is `1024`.

use coracle_model::Quantity;
use serde_json::Value;

/// The members that hold a quantity, or a map of them.
const QUANTITIES: [&str; 6] = ["capacity", "divisor", "limits", "overhead", "requests", "sizeLimit"];

pub fn equivalent(a: &Value, b: &Value) -> bool {
    a == b || same(a, b, false)
}

fn same(a: &Value, b: &Value, is_quantity: bool) -> bool {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter().all(|(member, a)| {
                    b.get(member).is_some_and(|b| same(a, b, is_quantity || QUANTITIES.contains(&member.as_str())))
                })
        }
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b, false)),
        (Value::String(a), Value::String(b)) if is_quantity && a != b => {
            a.parse::<Quantity>().is_ok_and(|amount| b.parse() == Ok(amount))
        }
        _ => a == b,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_quantities_are_compared_by_amount() {
        assert!(equivalent(&json!({"limits": {"memory": "1Ki"}}), &json!({"limits": {"memory": "1024"}})));
        assert!(!equivalent(&json!({"args": ["1Ki"]}), &json!({"args": ["1024"]})));
    }
}
