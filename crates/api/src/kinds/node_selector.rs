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

/// What to use in place of a node label that is on its way out.
pub fn deprecation(label: &str) -> Option<&'static str> {
    Some(match label {
        "beta.kubernetes.io/arch" => r#"deprecated since v1.14; use "kubernetes.io/arch" instead"#,
        "beta.kubernetes.io/os" => r#"deprecated since v1.14; use "kubernetes.io/os" instead"#,
        "beta.kubernetes.io/instance-type" => {
            r#"deprecated since v1.17; use "node.kubernetes.io/instance-type" instead"#
        }
        "failure-domain.beta.kubernetes.io/region" => {
            r#"deprecated since v1.17; use "topology.kubernetes.io/region" instead"#
        }
        "failure-domain.beta.kubernetes.io/zone" => {
            r#"deprecated since v1.17; use "topology.kubernetes.io/zone" instead"#
        }
        "node-role.kubernetes.io/master" => r#"use "node-role.kubernetes.io/control-plane" instead"#,
        _ => return None,
    })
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
