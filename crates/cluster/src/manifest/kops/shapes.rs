//! The types of the fields that are read by hand. One of another type would pass for absent.

use coracle_model::schema;
use serde_json::{Value, json};

type Shape = (fn(&Value) -> bool, &'static str);

const MAP: Shape = (Value::is_object, "must be a map");
const NUMBER: Shape = (Value::is_i64, "must be a whole number");
const POSITIVE: Shape = (|it| it.as_u64().is_some_and(|it| it > 0), "must be a whole number above 0");
const WORDS: Shape =
    (|it| it.as_array().is_some_and(|it| it.iter().all(Value::is_string)), "must be a list of strings");
const MANAGER: Shape =
    (|it| ["", "CloudGroup", "Karpenter"].iter().any(|known| it == known), "must be CloudGroup or Karpenter");

const FIELDS: [(&str, Shape); 14] = [
    ("autoscalePriority", NUMBER),
    ("kubelet", MAP),
    ("kubelet/maxPods", POSITIVE),
    ("kubelet/nodeLabels", MAP),
    ("kubelet/taints", WORDS),
    ("manager", MANAGER),
    ("masterKubelet", MAP),
    ("masterKubelet/maxPods", POSITIVE),
    ("masterKubelet/nodeLabels", MAP),
    ("masterKubelet/taints", WORDS),
    ("mixedInstancesPolicy/instances", WORDS),
    ("rollingUpdate", MAP),
    ("rootVolumeSize", POSITIVE),
    ("subnets", (Value::is_array, "must be a list")),
];

/// Each field that is wrong, and what it must be.
pub fn faults(object: &Value) -> Vec<(String, &'static str)> {
    let is_wrong = |path: &str, fits: fn(&Value) -> bool| {
        object["spec"].pointer(&format!("/{path}")).is_some_and(|value| !value.is_null() && !fits(value))
    };
    let wrong = FIELDS.into_iter().filter(|(path, (fits, _))| is_wrong(path, *fits));
    let mut faults = Vec::from_iter(wrong.map(|(path, (_, rule))| (format!("spec.{}", path.replace('/', ".")), rule)));
    // Metadata is the same in every kind.
    let mut probe = json!({"metadata": object["metadata"]});
    let strays = schema::message_for("v1", "ConfigMap").map(|it| schema::conform(it, &mut probe));
    faults.extend(strays.into_iter().flatten().flatten().map(|field| (field.to_string(), "unknown field")));
    faults
}
