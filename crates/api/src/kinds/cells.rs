//! The spellings that many tables share.

use coracle_model::json::Json;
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
