//! The rules of node selectors.

use coracle_model::json::Json;
use coracle_model::names;

use crate::validation::Field;

const UNKNOWN_OPERATOR: &str = "not a valid selector operator";

pub fn validate(selector: Field) {
    let terms = selector.get("nodeSelectorTerms");
    if terms.is_zero() {
        terms.required("must have at least one node selector term");
    }
    for term in terms.each() {
        validate_preference(term);
        for expression in term.get("matchExpressions").each() {
            expression.get("values").each().for_each(|value| value.must_pass(names::label_value));
        }
    }
}

/// A term whose values need not be valid as labels.
pub fn validate_preference(term: Field) {
    term.get("matchExpressions").each().for_each(on_label);
    term.get("matchFields").each().for_each(on_field);
}

fn on_label(requirement: Field) {
    let (operator, values) = (requirement.get("operator"), requirement.get("values"));
    match (operator.text(), values.items().len()) {
        ("In" | "NotIn", 1..) | ("Exists" | "DoesNotExist", 0) | ("Gt" | "Lt", 1) => {}
        ("In" | "NotIn", _) => values.required("must be specified when `operator` is 'In' or 'NotIn'"),
        ("Exists" | "DoesNotExist", _) => {
            values.forbidden("may not be specified when `operator` is 'Exists' or 'DoesNotExist'");
        }
        ("Gt" | "Lt", _) => values.required("must be specified single value when `operator` is 'Lt' or 'Gt'"),
        _ => operator.invalid(UNKNOWN_OPERATOR),
    }
    requirement.get("key").must_pass(names::qualified_name);
}

fn on_field(requirement: Field) {
    let (operator, values) = (requirement.get("operator"), requirement.get("values"));
    if !matches!(operator.text(), "In" | "NotIn") {
        operator.invalid(UNKNOWN_OPERATOR);
    } else if values.items().len() != 1 {
        values.required("must be only one value when `operator` is 'In' or 'NotIn' for node field selector");
    }
    if requirement["key"] == "metadata.name" {
        values.each().for_each(|name| name.must_pass(names::dns_subdomain));
    } else {
        requirement.get("key").invalid("not a valid field selector key");
    }
}

/// The label that has replaced a beta label, and the release that deprecated that.
pub fn successor(label: &str) -> Option<(&'static str, &'static str)> {
    Some(match label {
        "beta.kubernetes.io/arch" => ("kubernetes.io/arch", "v1.14"),
        "beta.kubernetes.io/os" => ("kubernetes.io/os", "v1.14"),
        "beta.kubernetes.io/instance-type" => ("node.kubernetes.io/instance-type", "v1.17"),
        "failure-domain.beta.kubernetes.io/region" => ("topology.kubernetes.io/region", "v1.17"),
        "failure-domain.beta.kubernetes.io/zone" => ("topology.kubernetes.io/zone", "v1.17"),
        _ => return None,
    })
}

/// What to use in place of a node label that is on its way out.
pub fn deprecation(label: &str) -> Option<String> {
    if label == "node-role.kubernetes.io/master" {
        return Some(r#"use "node-role.kubernetes.io/control-plane" instead"#.to_owned());
    }
    successor(label).map(|(successor, release)| format!("deprecated since {release}; use {successor:?} instead"))
}

pub fn warn_of_label(key: Field) {
    if let Some(advice) = deprecation(key.text()) {
        key.warn(format_args!("{} is {advice}", key.text()));
    }
}

pub fn warn(term: Field) {
    for expression in term.get("matchExpressions").each() {
        warn_of_label(expression.get("key"));
        for value in expression.get("values").each() {
            for problem in names::label_value(value.text()) {
                value.warn(format_args!("{} is invalid, {problem}", value.text()));
            }
        }
    }
}
