//! The rules of affinity to nodes and to other pods.

use coracle_model::json::Json;
use coracle_model::names;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::kinds::node_selector;
use crate::validation::{Field, metadata};

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
pub const TO_PODS: [&str; 2] = ["podAffinity", "podAntiAffinity"];

pub fn validate(affinity: Field) {
    if let Some(to_nodes) = affinity.optional("nodeAffinity") {
        to_nodes.optional(REQUIRED).into_iter().for_each(node_selector::validate);
        for weighted in to_nodes.get(PREFERRED).each() {
            weight(weighted.get("weight"));
            node_selector::validate_preference(weighted.get("preference"));
        }
    }
    for to_pods in TO_PODS.into_iter().filter_map(|direction| affinity.optional(direction)) {
        to_pods.get(REQUIRED).each().for_each(pod_term);
        for weighted in to_pods.get(PREFERRED).each() {
            weight(weighted.get("weight"));
            pod_term(weighted.get("podAffinityTerm"));
        }
    }
}

fn weight(weight: Field) {
    if !(1..=100).contains(&weight.int()) {
        weight.invalid("must be in the range 1-100");
    }
}

fn pod_term(term: Field) {
    metadata::label_selector(term.get("labelSelector"));
    metadata::label_selector(term.get("namespaceSelector"));
    for namespace in term["namespaces"].items() {
        term.get("namespace").text_must_pass(namespace.text(), names::dns_label);
    }
    label_keys(term);
    let key = term.get("topologyKey");
    if key.is_zero() {
        key.required("can not be empty");
    }
    key.must_pass(names::qualified_name);
}

/// The `matchLabelKeys` and `mismatchLabelKeys` of an affinity term or a spread constraint.
pub fn label_keys(term: Field) {
    let selector = &term.value["labelSelector"];
    for keys in ["matchLabelKeys", "mismatchLabelKeys"].into_iter().filter_map(|member| term.optional(member)) {
        if selector.is_null() {
            keys.forbidden("must not be specified when labelSelector is not set");
        } else {
            keys.each().for_each(|key| key.must_pass(names::qualified_name));
        }
    }
    let Some(matching) = term.optional("matchLabelKeys") else { return };
    // Creation adds one requirement for each key, so only a second one on that key is the user's.
    let places: FxHashMap<_, _> = matching.items().iter().map(Json::text).zip(0..).collect();
    let mut selected: FxHashSet<_> = selector["matchLabels"].members().map(|(key, _)| key.as_str()).collect();
    for key in selector["matchExpressions"].items().iter().map(|expression| expression["key"].text()) {
        if let (false, Some(&place)) = (selected.insert(key), places.get(key)) {
            term.index(place).invalid_value(key, "exists in both matchLabelKeys and labelSelector");
        }
    }
    let mismatching: FxHashSet<_> = term["mismatchLabelKeys"].items().iter().map(Json::text).collect();
    for key in matching.each().filter(|key| mismatching.contains(key.text())) {
        key.invalid("exists in both matchLabelKeys and mismatchLabelKeys");
    }
}
