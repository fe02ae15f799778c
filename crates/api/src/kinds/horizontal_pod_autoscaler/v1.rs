//! HorizontalPodAutoscaler as `autoscaling/v1` serves it: a CPU target, with all else as JSON in annotations.

use coracle_model::json::Json;
use coracle_model::schema;
use coracle_model::time::Timestamp;
use serde_json::{Value, json};

use super::HorizontalPodAutoscaler;
use crate::conversion::Translation;
use crate::kind::{Column, Kind, Rules};
use crate::validation::Field;

const TRANSLATION: Translation =
    Translation { served_version: "autoscaling/v1", stored_version: "autoscaling/v2", from_stored, to_stored };

pub fn kind() -> Kind {
    let api_version = TRANSLATION.served_version.into();
    Kind { api_version, translation: Some(TRANSLATION), rules: Box::new(CpuAutoscaler), ..super::kind() }
}

/// The rules are those of the stored version, and blame its fields.
struct CpuAutoscaler;

impl Rules for CpuAutoscaler {
    fn set_defaults(&self, autoscaler: &mut Value) {
        *autoscaler = TRANSLATION.served(&TRANSLATION.stored(autoscaler));
    }

    fn validate(&self, autoscaler: Field) {
        HorizontalPodAutoscaler.validate(autoscaler.showing(&TRANSLATION.stored(&autoscaler)));
    }

    fn validate_status_update(&self, autoscaler: Field, old: &Value) {
        HorizontalPodAutoscaler.validate_status_update(autoscaler, old);
    }

    fn columns(&self) -> Vec<Column> {
        HorizontalPodAutoscaler.columns()
    }

    fn cells(&self, autoscaler: &Value, now: Timestamp) -> Vec<Value> {
        HorizontalPodAutoscaler.cells(&TRANSLATION.stored(autoscaler), now)
    }
}

/// A member of the stored version that travels in an annotation, and how it is respelled on the way there and back.
struct Carried {
    annotation: &'static str,
    place: (&'static str, &'static str),
    pack: fn(&Value) -> Value,
    unpack: fn(&Value) -> Value,
}

const CARRIED: [Carried; 4] = [
    Carried {
        annotation: "autoscaling.alpha.kubernetes.io/metrics",
        place: ("spec", "metrics"),
        pack: |metrics| each_source(metrics, "target", flattened),
        unpack: |metrics| each_source(metrics, "target", nested),
    },
    Carried {
        annotation: "autoscaling.alpha.kubernetes.io/current-metrics",
        place: ("status", "currentMetrics"),
        pack: |metrics| each_source(metrics, "current", flattened),
        unpack: |metrics| each_source(metrics, "current", nested),
    },
    Carried {
        annotation: "autoscaling.alpha.kubernetes.io/behavior",
        place: ("spec", "behavior"),
        pack: |behavior| with_initials(behavior, str::to_uppercase),
        unpack: |behavior| with_initials(behavior, str::to_lowercase),
    },
    Carried {
        annotation: "autoscaling.alpha.kubernetes.io/conditions",
        place: ("status", "conditions"),
        pack: Value::clone,
        unpack: Value::clone,
    },
];

/// `side` is `target` in the spec and `current` in the status, here and below.
fn cpu_percentage(metric: &Value, side: &str) -> Option<i64> {
    let is_cpu = metric["type"] == "Resource" && metric["resource"]["name"] == "cpu";
    metric["resource"][side]["averageUtilization"].as_i64().filter(|_| is_cpu)
}

fn from_stored(autoscaler: &mut Value) {
    let current =
        autoscaler["status"]["currentMetrics"].items().iter().rev().find_map(|it| cpu_percentage(it, "current"));
    autoscaler.at("status").set("currentCPUUtilizationPercentage", current);
    let spec = autoscaler.at("spec");
    spec.set(
        "targetCPUUtilizationPercentage",
        spec["metrics"].items().iter().find_map(|it| cpu_percentage(it, "target")),
    );
    if let Some(metrics) = spec.at("metrics").as_array_mut() {
        metrics.retain(|metric| cpu_percentage(metric, "target").is_none());
    }
    for Carried { annotation, place: (part, member), pack, .. } in CARRIED {
        let value = autoscaler.at(part).remove(member);
        autoscaler
            .at("metadata")
            .at("annotations")
            .set(annotation, (!value.is_zero()).then(|| pack(&value).to_string()));
    }
}

fn to_stored(autoscaler: &mut Value) {
    let cpu = |side: &str, amount| json!({"type": "Resource", "resource": {"name": "cpu", side: amount}});
    if let Some(percentage) = autoscaler.at("status").remove("currentCPUUtilizationPercentage").as_i64() {
        autoscaler.at("status").push_to("currentMetrics", cpu("current", json!({"averageUtilization": percentage})));
    }
    for Carried { annotation, place: (part, member), unpack, .. } in CARRIED {
        let text = autoscaler.at("metadata").at("annotations").remove(annotation);
        let Ok(packed) = text.text().parse() else { continue };
        // An annotation that does not fit its field is dropped.
        let mut holder = json!({part: {member: unpack(&packed)}});
        let message = schema::message_for(TRANSLATION.stored_version, "HorizontalPodAutoscaler");
        if message.is_some_and(|message| schema::conform(message, &mut holder).is_ok()) {
            autoscaler.at(part).set(member, holder.at(part).remove(member));
        }
    }
    if let Some(percentage) = autoscaler.at("spec").remove("targetCPUUtilizationPercentage").as_i64() {
        let target = json!({"type": "Utilization", "averageUtilization": percentage});
        autoscaler.at("spec").push_to("metrics", cpu("target", target));
    }
    HorizontalPodAutoscaler.set_defaults(autoscaler);
    super::drop_gated_fields(autoscaler);
}

fn each_source(metrics: &Value, side: &str, respell: fn(&str, &Value, &str) -> Value) -> Value {
    let member = |(name, value): (&String, &Value)| {
        (name.clone(), if value.is_object() { respell(name, value, side) } else { value.clone() })
    };
    metrics.items().iter().map(|metric| metric.members().map(member).collect::<Value>()).collect()
}

/// The name in an annotation of each member of a metric's source, and its path in the stored version.
fn spellings<'a>(source: &str, side: &'a str) -> [(String, Vec<&'a str>); 8] {
    let average = if source == "object" { "averageValue".to_owned() } else { format!("{side}AverageValue") };
    [
        ("name".to_owned(), vec!["name"]),
        ("container".to_owned(), vec!["container"]),
        ("target".to_owned(), vec!["describedObject"]),
        ("metricName".to_owned(), vec!["metric", "name"]),
        (if source == "external" { "metricSelector" } else { "selector" }.to_owned(), vec!["metric", "selector"]),
        (format!("{side}Value"), vec![side, "value"]),
        (average, vec![side, "averageValue"]),
        (format!("{side}AverageUtilization"), vec![side, "averageUtilization"]),
    ]
}

fn flattened(source: &str, stored: &Value, side: &str) -> Value {
    let mut flat = json!({});
    for (name, path) in spellings(source, side) {
        flat.set(&name, path.iter().fold(stored, |value, member| &value[member]).clone());
    }
    match (source, side) {
        ("object", _) | ("external", "current") => flat.set_absent(&format!("{side}Value"), "0"),
        ("pods", _) | (_, "current") => flat.set_absent(&format!("{side}AverageValue"), "0"),
        _ => {}
    }
    flat
}

fn nested(source: &str, flat: &Value, side: &str) -> Value {
    let mut stored = json!({});
    for (name, path) in spellings(source, side).into_iter().filter(|(name, _)| !flat[name].is_null()) {
        path.into_iter().fold(&mut stored, Json::at).clone_from(&flat[name]);
    }
    if side == "target" {
        let has = |member: &str| !stored[side][member].is_null();
        let target_type = match source {
            "resource" | "containerResource" if has("averageUtilization") => "Utilization",
            "object" if !has("averageValue") => "Value",
            "external" if has("value") => "Value",
            _ => "AverageValue",
        };
        stored.at(side).set("type", target_type);
    }
    stored
}

/// The annotation has the names of Go's fields, which start with capitals.
fn with_initials(value: &Value, case: fn(&str) -> String) -> Value {
    let member = |(name, member): (&String, &Value)| {
        let (initial, rest) = name.split_at(name.ceil_char_boundary(1));
        (case(initial) + rest, with_initials(member, case))
    };
    match value {
        Value::Object(members) => members.iter().map(member).collect(),
        Value::Array(items) => items.iter().map(|item| with_initials(item, case)).collect(),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::created;
    use super::*;

    #[test]
    fn what_the_first_version_lacks_survives_in_annotations() {
        let metrics = json!([
            {"type": "External", "external": {"metric": {"name": "queue"}, "target": {"type": "Value", "value": "3"}}},
            {"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}},
        ]);
        let mut stored = created(json!({"metrics": metrics, "behavior": {}})).object;
        stored.set("kind", "HorizontalPodAutoscaler");
        stored.set("apiVersion", "autoscaling/v2");
        let served = TRANSLATION.served(&stored);
        assert_eq!(served["spec"]["targetCPUUtilizationPercentage"], 50);
        assert_eq!(
            served["metadata"]["annotations"]["autoscaling.alpha.kubernetes.io/metrics"],
            r#"[{"external":{"metricName":"queue","targetValue":"3"},"type":"External"}]"#
        );
        assert_eq!(TRANSLATION.stored(&served), stored);
    }
}
