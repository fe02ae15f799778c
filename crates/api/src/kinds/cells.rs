//! The spellings that many tables share.

use coracle_model::json::Json;
use coracle_model::selector::Selector;
use serde::Deserialize;
use serde_json::Value;

pub fn name(object: &Value) -> Value {
    object["metadata"]["name"].clone()
}

/// The string, or `fallback` where it is absent or empty.
pub fn text_or(value: &Value, fallback: &str) -> Value {
    if value.is_zero() { fallback.into() } else { value.clone() }
}

pub fn joined_or<'a>(texts: impl IntoIterator<Item = &'a str>, fallback: &str) -> Value {
    text_or(&Vec::from_iter(texts).join(",").into(), fallback)
}

/// `a,b,c + 2 more...`, of `count` texts in all.
pub fn first_three_or(texts: impl Iterator<Item = String>, count: usize, fallback: &str) -> Value {
    let shown = Vec::from_iter(texts.take(3)).join(",");
    if count > 3 { format!("{shown} + {} more...", count - 3).into() } else { text_or(&shown.into(), fallback) }
}

/// The name, which says so if one of the annotations `marks` makes the class the default.
pub fn class_name(class: &Value, marks: &[&str]) -> Value {
    let is_default = marks.iter().any(|mark| class["metadata"]["annotations"][mark] == "true");
    if is_default { format!("{} (default)", name(class).text()).into() } else { name(class) }
}

/// `name.group`, or the name alone in the core group.
pub fn qualified(name: &str, group: &str) -> String {
    if group.is_empty() { name.to_owned() } else { format!("{name}.{group}") }
}

pub fn selector(selector: &Value) -> Value {
    text_or(&Selector::deserialize(selector).unwrap_or_default().to_string().into(), "<none>")
}

/// `a=b,c=d`
pub fn labels(labels: &Value) -> Value {
    let mut pairs: Vec<_> = labels.members().map(|(key, value)| format!("{key}={}", value.text())).collect();
    pairs.sort();
    joined_or(pairs.iter().map(String::as_str), "<none>")
}

/// The addresses of a load balancer's status, in order and without repeats.
pub fn load_balancer(status: &Value) -> Vec<&str> {
    let points = status["loadBalancer"]["ingress"].items().iter();
    let mut addresses: Vec<_> =
        points.filter_map(|point| point["ip"].as_str().or(point["hostname"].as_str())).collect();
    addresses.sort_unstable();
    addresses.dedup();
    addresses
}
