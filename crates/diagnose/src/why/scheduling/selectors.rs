//! What a pod requires of a node's labels, and how that was probably meant to be spelt.

use coracle_model::Text;
use coracle_model::json::Json;
use coracle_model::selector::{Operator, Requirement};
use coracle_scheduler::Pod;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::why::labels::Vocabulary;
use crate::why::stage::Stage;
use crate::why::{autoscaler, prose};

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// What a pod requires of a node's labels, each with whether it is in `nodeSelector`.
/// Of terms that are alternatives, all are given.
pub fn label_rules(pod: &Pod) -> impl Iterator<Item = (Requirement, bool)> {
    let selected =
        pod.node_affinity.selector.iter().map(|(key, value)| (Requirement::equals(key.clone(), value.clone()), true));
    let terms = pod.node_affinity.required.iter().flatten().flat_map(|term| &term.match_expressions);
    selected.chain(terms.map(|rule| (rule.clone(), false)))
}

/// The labels that a rule for some value, or for any, may have been meant to name.
pub fn meant_by(rule: &Requirement, known: &Vocabulary) -> Vec<(Text, Text)> {
    match rule.operator {
        Operator::Equals | Operator::In => {
            rule.values.iter().flat_map(|value| known.near(&rule.key, Some(value))).collect()
        }
        Operator::Exists => known.near(&rule.key, None).into_iter().take(1).collect(),
        _ => Vec::new(),
    }
}

/// Summaries, each with its patch for `spec`, for the rules that no node and no template meets.
pub fn respellings(stage: &Stage, pod: &Pod, spec: &Value) -> Vec<(String, Value)> {
    let templates = autoscaler::templates(stage);
    let present = stage.placement.hosts().map(|host| &host.node.labels);
    let nodes = Vec::from_iter(present.chain(templates.iter().map(|(_, node)| &node.labels)));
    let mut patches = Vec::new();
    for (rule, is_selector) in label_rules(pod).filter(|(rule, _)| !nodes.iter().any(|it| rule.matches(it))) {
        for (key, value) in meant_by(&rule, &Vocabulary::of(nodes.iter().copied())) {
            let patch = if is_selector {
                respelt_selector(&rule, &key, &value)
            } else {
                respelt_affinity(spec, &rule, &key, &value)
            };
            patches.push((format!("Select {key}={value} in place of {rule}"), patch));
        }
    }
    patches
}

fn respelt_selector(rule: &Requirement, key: &Text, value: &Text) -> Value {
    let mut selector = json!({rule.key.as_str(): null});
    selector.set(key, value.as_str());
    json!({"nodeSelector": selector})
}

fn respelt_affinity(spec: &Value, rule: &Requirement, key: &Text, value: &Text) -> Value {
    let mut required = spec["affinity"]["nodeAffinity"][REQUIRED].clone();
    let written = required.items_at("nodeSelectorTerms").iter_mut().flat_map(|term| term.items_at("matchExpressions"));
    for expression in written.filter(|it| Requirement::deserialize(&**it).is_ok_and(|it| it == *rule)) {
        expression.set("key", key.as_str());
        let slip = prose::nearest(value, rule.values.iter().map(Text::as_str)).filter(|_| !rule.values.contains(value));
        expression.items_at("values").iter_mut().filter(|it| Some(it.text()) == slip).for_each(|it| *it = json!(value));
    }
    json!({"affinity": {"nodeAffinity": {REQUIRED: required}}})
}
