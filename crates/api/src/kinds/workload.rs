//! What the kinds that keep pods running share: selectors, budgets, counters and columns.

use coracle_model::json::Json;
use coracle_model::selector::Selector;
use coracle_model::{Labels, names};
use serde::Deserialize;
use serde_json::Value;

use super::cells;
use super::pod::template;
use crate::kind::Column;
use crate::validation::{Field, Findings, metadata};

pub const NAMES_PODS: &str = "this is used in Pod names and hostnames";

/// `None` where the selector is absent or malformed.
pub fn selector(selector: &Value) -> Option<Selector> {
    let is_valid = Findings::of(selector, metadata::label_selector).is_empty();
    Selector::deserialize(selector).ok().filter(|_| is_valid)
}

/// Checks that the selector is sound and selects the template. Returns false where it is malformed.
pub fn validate_selector(spec: Field, noun: &str) -> bool {
    let (field, errors_before) = (spec.get("selector"), spec.error_count());
    metadata::label_selector(field);
    let is_well_formed = spec.error_count() == errors_before;
    if field.is_object() && field.is_zero() {
        field.invalid(format_args!("empty selector is invalid for {noun}"));
    }
    if is_well_formed {
        must_select_template(spec, Selector::deserialize(field.value).ok().as_ref());
    }
    is_well_formed
}

/// An absent selector selects nothing.
pub fn must_select_template(spec: Field, selector: Option<&Selector>) {
    let labels = spec.get("template").get("metadata").get("labels");
    if !selector.is_some_and(|selector| selector.matches(&as_labels(&labels))) {
        labels.invalid("`selector` does not match template `labels`");
    }
}

pub fn as_labels(map: &Value) -> Labels {
    map.members().map(|(key, value)| (key.as_str(), value.text())).collect()
}

/// For a kind whose pods never finish.
pub fn pods_must_last(spec: Field, kind: &str) {
    let pod = spec.get("template").get("spec");
    pod.get("restartPolicy").must_be_one_of(&["Always"]);
    if let Some(deadline) = pod.optional("activeDeadlineSeconds") {
        deadline.forbidden(format_args!("activeDeadlineSeconds in {kind} is not Supported"));
    }
}

/// What the specs of Deployments and ReplicaSets have in common.
pub fn validate_replicated(spec: Field) {
    spec.must_not_have_negative(&["replicas", "minReadySeconds"]);
    if spec["selector"].is_null() {
        spec.get("selector").required("");
    }
    if validate_selector(spec, "deployment") {
        template::validate(spec);
        pods_must_last(spec, "ReplicaSet");
    } else {
        spec.get("selector").invalid("invalid label selector");
    }
}

fn percentage(budget: &Value) -> Option<i64> {
    let digits = budget.text().strip_suffix('%')?;
    (!digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_digit()))
        .then(|| digits.parse().unwrap_or(i64::MAX))
}

/// Checks a count or a percentage of pods, and returns its number.
pub fn validate_budget(budget: Field) -> i64 {
    budget.must_not_be_negative();
    let Some(text) = budget.as_str() else { return budget.int() };
    percentage(&budget).unwrap_or_else(|| {
        budget.invalid("a valid percent string must be a numeric string followed by an ending '%' (e.g. '1%',  or '93%', regex used for validation is '[0-9]+%')");
        text.parse().unwrap_or_default()
    })
}

/// [`validate_budget`] for a share of the pods that exist.
pub fn validate_share(budget: Field) -> i64 {
    let number = validate_budget(budget);
    if percentage(&budget) > Some(100) {
        budget.invalid("must not be greater than 100%");
    }
    number
}

/// Checks a status in which each of `parts` counts some of `replicas`, and available replicas are ready.
pub fn validate_replica_counts(status: Field, parts: &[&'static str]) {
    status.must_not_have_negative(&["replicas", "observedGeneration", "collisionCount"]);
    for part in parts.iter().chain(&["readyReplicas", "availableReplicas"]).map(|part| status.get(part)) {
        part.must_not_be_negative();
        if part.int() > status["replicas"].int() {
            part.invalid_value(part.int(), "cannot be greater than status.replicas");
        }
    }
    let available = status.get("availableReplicas");
    if available.int() > status["readyReplicas"].int() {
        available.invalid_value(available.int(), "cannot be greater than readyReplicas");
    }
}

pub fn collisions_must_not_fall(status: Field, old: &Value) {
    let (count, old) = (status.get("collisionCount"), old["collisionCount"].as_i64());
    if count.as_i64() < old {
        count.invalid_value(count.int(), "cannot be decremented");
    }
}

/// The warnings of a kind whose name ends up in its pods' names.
pub fn warnings(object: &Value, old: Option<&Value>) -> Vec<String> {
    let mut warnings = Vec::from_iter(name_warning(object, old, NAMES_PODS));
    warnings.extend(template::warnings(object, old, &["spec", "template"]));
    warnings
}

pub fn name_warning(object: &Value, old: Option<&Value>, usage: &str) -> Option<String> {
    let problems = names::dns_label(object["metadata"]["name"].text());
    (old.is_none() && !problems.is_empty()).then(|| {
        let problems = problems.join(" ");
        format!(
            "metadata.name: {usage}, which can result in surprising behavior; a DNS label is recommended: [{problems}]"
        )
    })
}

/// The name, `own`, the age, and the wide columns of the template and the selector.
pub fn columns(own: impl IntoIterator<Item = Column>) -> Vec<Column> {
    let wide = template::COLUMNS.into_iter().chain([Column::text("Selector")]).map(Column::wide);
    [Column::NAME].into_iter().chain(own).chain([Column::AGE]).chain(wide).collect()
}

/// The cells of [`columns`], where `own` ends with the age.
pub fn cells(object: &Value, own: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let spec = &object["spec"];
    let selector = selector(&spec["selector"]).map(|selector| selector.to_string()).unwrap_or_default();
    let wide = template::cells(spec).into_iter().chain([cells::text_or(&selector.into(), "<none>")]);
    [cells::name(object)].into_iter().chain(own).chain(wide).collect()
}

/// The cells of a status's counters.
pub fn counts<const N: usize>(object: &Value, members: [&str; N]) -> [Value; N] {
    members.map(|member| object["status"][member].int().into())
}

/// The cell `ready/wanted`.
pub fn readiness(object: &Value) -> Value {
    format!("{}/{}", object["status"]["readyReplicas"].int(), object["spec"]["replicas"].int()).into()
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    /// A valid workload whose spec also has the members of `spec`.
    pub fn workload(mut spec: Value) -> Value {
        use coracle_model::json::Json;
        spec.set_absent("selector", json!({"matchLabels": {"app": "web"}}));
        let pod = json!({"containers": [{"name": "main", "image": "app:1"}]});
        spec.set_absent("template", json!({"metadata": {"labels": {"app": "web"}}, "spec": pod}));
        json!({"metadata": {"name": "web"}, "spec": spec})
    }
}
