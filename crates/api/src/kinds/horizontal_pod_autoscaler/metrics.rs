//! The metrics that an autoscaler follows: their rules and their cell.

use coracle_model::json::Json;
use coracle_model::names;
use serde_json::Value;

use super::validate_reference;
use crate::kinds::resource_list::{self, amount};
use crate::validation::Field;

/// Each type and its member, in the order that upstream looks for them.
const SOURCES: [(&str, &str); 5] = [
    ("Object", "object"),
    ("External", "external"),
    ("Pods", "pods"),
    ("Resource", "resource"),
    ("ContainerResource", "containerResource"),
];
const SHOWN: usize = 2;

pub fn validate(metric: Field) {
    let declared = metric.get("type");
    if declared.is_zero() {
        declared.required("must specify a metric source type");
    }
    declared.must_be_one_of(&["ContainerResource", "External", "Object", "Pods", "Resource"]);
    let present: Vec<_> = SOURCES.iter().filter(|(_, member)| !metric[member].is_null()).collect();
    if let Some((_, member)) = present.first() {
        validate_source(metric.get(member), member);
    }
    for (name, member) in SOURCES {
        match (name == declared.text(), metric.get(member)) {
            (true, source) if source.is_null() => {
                source.required("must populate information for the given metric source")
            }
            (false, source) if !source.is_null() && present.len() > 1 => {
                source.forbidden("must populate the given metric source only");
            }
            _ => {}
        }
    }
}

fn validate_source(source: Field, member: &str) {
    let target = source.get("target");
    let has = |member: &str| !target[member].is_null();
    if matches!(member, "resource" | "containerResource") {
        validate_resource(source, member == "containerResource");
    } else {
        match source.get("metric").get("name") {
            name if name.is_zero() => name.required("must specify a metric name"),
            name => name.must_pass(names::path_segment),
        }
    }
    validate_target(target);
    match (member, has("value"), has("averageValue")) {
        ("object", false, false) => {
            target.get("averageValue").required("must set either a target value or averageValue")
        }
        ("external", false, false) => {
            target.get("averageValue").required("must set either a target value for metric or a per-pod target");
        }
        ("external", true, true) => {
            target.get("value").forbidden("may not set both a target value for metric and a per-pod target");
        }
        ("pods", _, false) => target.get("averageValue").required("must specify a positive target averageValue"),
        _ => {}
    }
    source.optional("describedObject").into_iter().for_each(|object| validate_reference(object, false));
}

fn validate_resource(source: Field, of_container: bool) {
    match source.get("name") {
        name if name.is_zero() => name.required("must specify a resource name"),
        name if of_container => resource_list::validate_container_name(name, name.text()),
        _ => {}
    }
    match source.get("container") {
        _ if !of_container => {}
        container if container.is_zero() => container.required("must specify a container"),
        container => container.must_pass(names::dns_label),
    }
    let [share, average] = ["averageUtilization", "averageValue"].map(|member| source.get("target").get(member));
    match (share.is_null(), average.is_null()) {
        (true, true) => share.required("must set either a target raw value or a target utilization"),
        (false, false) => average.forbidden("may not set both a target raw value and a target utilization"),
        _ => {}
    }
}

fn validate_target(target: Field) {
    let declared = target.get("type");
    if declared.is_zero() {
        declared.required("must specify a metric target type");
    }
    if !matches!(declared.text(), "Utilization" | "Value" | "AverageValue") {
        declared.invalid("must be either Utilization, Value, or AverageValue");
    }
    for quantity in ["value", "averageValue"].into_iter().filter_map(|member| target.optional(member)) {
        if amount(&quantity).nanos() <= 0 {
            quantity.invalid("must be positive");
        }
    }
    if let Some(share) = target.optional("averageUtilization").filter(|share| share.int() < 1) {
        share.invalid("must be greater than 0");
    }
}

pub fn summary(metrics: &[Value], readings: &Value) -> String {
    let shown: Vec<_> =
        metrics.iter().take(SHOWN).enumerate().map(|(place, it)| progress(it, &readings[place])).collect();
    match metrics.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} + {more} more...", shown.join(", ")),
    }
}

/// `current/target`
fn progress(metric: &Value, reading: &Value) -> String {
    let Some((_, member)) = SOURCES.iter().find(|(name, _)| metric["type"] == *name) else {
        return "<unknown type>".to_owned();
    };
    let (source, is_average) = (&metric[member], !metric[member]["target"]["averageValue"].is_null());
    let measure = match source["name"].as_str() {
        _ if is_average => "averageValue",
        Some(_) => "averageUtilization",
        None => "value",
    };
    let [current, target] = [&reading[member]["current"], &source["target"]].map(|side| match &side[measure] {
        Value::Null => "<unknown>".to_owned(),
        Value::Number(percent) => format!("{percent}%"),
        quantity => quantity.text().to_owned(),
    });
    match source["name"].as_str() {
        Some(resource) => format!("{resource}: {current}/{target}"),
        None if is_average && *member != "pods" => format!("{current}/{target} (avg)"),
        None => format!("{current}/{target}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kinds::horizontal_pod_autoscaler::tests::created;

    #[test]
    fn a_metric_has_the_source_that_its_type_names() {
        let source = json!({"metric": {"name": "queue"}, "target": {"type": "AverageValue", "averageValue": "30"}});
        let declared = |name| created(json!({"metrics": [{"type": name, "external": source}]}));
        assert_eq!(declared("Pods").blamed, ["spec.metrics[0].pods Required"]);
        assert_eq!(declared("External").cell("Targets"), "<unknown>/30 (avg)");
    }
}
