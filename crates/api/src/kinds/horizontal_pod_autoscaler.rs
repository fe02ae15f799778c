//! HorizontalPodAutoscaler: defaults, validation and columns.

mod metrics;
pub mod v1;

use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use coracle_model::{Resource, names};
use serde_json::{Value, json};

use super::cells;
use crate::kind::{self, Column, Kind, Rules, Subresource};
use crate::validation::Field;

const DIRECTIONS: [&str; 2] = ["scaleUp", "scaleDown"];
const MAX_WINDOW_SECONDS: i64 = 3600;
const MAX_PERIOD_SECONDS: i64 = 1800;

pub fn kind() -> Kind {
    let resource = Resource::new("horizontalpodautoscalers.autoscaling");
    Kind {
        short_names: vec!["hpa".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Status],
        ..Kind::namespaced("autoscaling/v2", "HorizontalPodAutoscaler", resource, HorizontalPodAutoscaler)
    }
}

struct HorizontalPodAutoscaler;

impl Rules for HorizontalPodAutoscaler {
    fn set_defaults(&self, autoscaler: &mut Value) {
        let spec = autoscaler.at("spec");
        spec.set_default("minReplicas", 1);
        let cpu = json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}});
        spec.set_absent("metrics", json!([{"type": "Resource", "resource": cpu}]));
        let Some(behavior) = spec.get_mut("behavior") else { return };
        let policy = |unit, value| json!({"type": unit, "value": value, "periodSeconds": 15});
        behavior.at("scaleUp").set_default("stabilizationWindowSeconds", 0);
        behavior.at("scaleUp").set_absent("policies", vec![policy("Pods", 4), policy("Percent", 100)]);
        behavior.at("scaleDown").set_absent("policies", vec![policy("Percent", 100)]);
        DIRECTIONS.iter().for_each(|direction| behavior.at(direction).set_absent("selectPolicy", "Max"));
    }

    fn prepare_create(&self, autoscaler: &mut Value, _now: Timestamp) {
        drop_gated_fields(autoscaler);
    }

    fn prepare_update(&self, autoscaler: &mut Value, _old: &Value) {
        drop_gated_fields(autoscaler);
    }

    fn validate(&self, autoscaler: Field) {
        let spec = autoscaler.get("spec");
        let (least, most) = (spec.get("minReplicas"), spec.get("maxReplicas"));
        if least.int() < 1 {
            least.invalid("must be greater than or equal to 1");
        }
        if most.int() < 1 {
            most.invalid("must be greater than 0");
        }
        if most.int() < least.int() {
            most.invalid("must be greater than or equal to `minReplicas`");
        }
        let needs_no_pods = |metric: &Value| matches!(metric["type"].text(), "Object" | "External");
        if least.int() == 0 && !spec["metrics"].items().iter().any(needs_no_pods) {
            spec.get("metrics")
                .forbidden("must specify at least one Object or External metric to support scaling to zero replicas");
        }
        let target = spec.get("scaleTargetRef");
        validate_reference(target, target["kind"] != "ReplicationController");
        spec.get("metrics").each().for_each(metrics::validate);
        DIRECTIONS
            .into_iter()
            .filter_map(|direction| spec.get("behavior").optional(direction))
            .for_each(validate_rules);
    }

    fn validate_status_update(&self, autoscaler: Field, _old: &Value) {
        autoscaler.get("status").must_not_have_negative(&["currentReplicas", "desiredReplicas"]);
    }

    fn columns(&self) -> Vec<Column> {
        let own = ["Reference", "Targets", "MinPods", "MaxPods", "Replicas"].map(Column::text);
        [Column::NAME].into_iter().chain(own).chain([Column::AGE]).collect()
    }

    fn cells(&self, autoscaler: &Value, now: Timestamp) -> Vec<Value> {
        let (spec, status) = (&autoscaler["spec"], &autoscaler["status"]);
        vec![
            cells::name(autoscaler),
            format!("{}/{}", spec["scaleTargetRef"]["kind"].text(), spec["scaleTargetRef"]["name"].text()).into(),
            metrics::summary(spec["metrics"].items(), &status["currentMetrics"]).into(),
            spec["minReplicas"].to_string().into(),
            spec["maxReplicas"].clone(),
            status["currentReplicas"].int().into(),
            kind::age(autoscaler, now),
        ]
    }
}

fn drop_gated_fields(autoscaler: &mut Value) {
    if let Some(behavior) = autoscaler.at("spec").get_mut("behavior") {
        DIRECTIONS.iter().for_each(|direction| drop(behavior.at(direction).remove("tolerance")));
    }
}

fn validate_reference(reference: Field, needs_group: bool) {
    ["kind", "name"].into_iter().for_each(|member| reference.get(member).must_be_set_and_pass(names::path_segment));
    let version = reference.get("apiVersion");
    match version.text().split('/').collect::<Vec<_>>()[..] {
        [_] | ["", _] if needs_group => version.invalid_value(version.text(), "apiVersion must specify API group"),
        [_] | [_, _] => {}
        _ => version.invalid(format_args!("unexpected GroupVersion string: {}", version.text())),
    }
}

fn validate_rules(rules: Field) {
    let at_most = |seconds: Field, limit: i64| {
        if seconds.int() > limit {
            seconds.invalid(format_args!("must be less than or equal to {limit}"));
        }
    };
    let window = rules.get("stabilizationWindowSeconds");
    if window.int() < 0 {
        window.invalid("must be greater than or equal to zero");
    }
    at_most(window, MAX_WINDOW_SECONDS);
    rules.get("selectPolicy").must_be_one_of(&["Disabled", "Max", "Min"]);
    for policy in rules.get("policies").each() {
        policy.get("type").must_be_one_of(&["Percent", "Pods"]);
        policy.get("value").must_be_positive();
        policy.get("periodSeconds").must_be_positive();
        at_most(policy.get("periodSeconds"), MAX_PERIOD_SECONDS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::trial::Trial;

    pub fn created(mut spec: Value) -> Trial {
        spec.set("scaleTargetRef", json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}));
        spec.set("maxReplicas", 5);
        Trial::create(kind(), json!({"spec": spec}))
    }

    #[test]
    fn an_autoscaler_aims_for_cpu_unless_told_otherwise() {
        let autoscaler = created(json!({"behavior": {}}));
        assert_eq!(autoscaler.blamed, [""; 0]);
        assert_eq!(autoscaler.cell("Targets"), "cpu: <unknown>/80%");
        assert_eq!(autoscaler.object["spec"]["behavior"]["scaleDown"]["selectPolicy"], "Max");
    }
}
