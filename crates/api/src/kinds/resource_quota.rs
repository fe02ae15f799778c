//! ResourceQuota: validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use serde_json::Value;
use std::collections::BTreeSet;

use super::cells;
use super::resource_list::{self, amount};
use crate::kind::{Column, Kind, Rules, Subresource, age};
use crate::validation::Field;

const OPPOSITES: [[&str; 2]; 2] = [["BestEffort", "NotBestEffort"], ["Terminating", "NotTerminating"]];

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["quota".into()],
        subresources: vec![Subresource::Status],
        returns_deleted: true,
        ..Kind::namespaced("v1", "ResourceQuota", Resource::RESOURCE_QUOTAS, ResourceQuota)
    }
}

struct ResourceQuota;

impl Rules for ResourceQuota {
    fn set_defaults(&self, quota: &mut Value) {
        for list in ["/spec/hard", "/status/hard", "/status/used"] {
            quota.pointer_mut(list).into_iter().for_each(resource_list::round);
        }
    }

    fn validate(&self, quota: Field) {
        let spec = quota.get("spec");
        validate_list(spec.get("hard"));
        let scopes = spec.get("scopes");
        validate_scopes(scopes, scopes, scopes.items().iter().map(Json::text).collect(), &spec["hard"]);
        let expressions = spec.get("scopeSelector").get("matchExpressions");
        let selected = expressions.items().iter().map(|expression| expression["scopeName"].text()).collect();
        validate_scopes(expressions, expressions.get("scopeName"), selected, &spec["hard"]);
        // Upstream blames these without the expression's index.
        expressions.items().iter().for_each(|expression| validate_expression(expressions.showing(expression)));
    }

    fn validate_update(&self, quota: Field, old: &Value) {
        self.validate(quota);
        let scopes = quota.get("spec").get("scopes");
        let [now, before] =
            [&scopes, &old["spec"]["scopes"]].map(|list| BTreeSet::from_iter(list.items().iter().map(Json::text)));
        if now != before {
            scopes.invalid("field is immutable");
        }
    }

    fn validate_status_update(&self, quota: Field, _old: &Value) {
        validate_list(quota.get("status").get("hard"));
        validate_list(quota.get("status").get("used"));
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("Request"), Column::text("Limit"), Column::AGE]
    }

    fn cells(&self, quota: &Value, now: Timestamp) -> Vec<Value> {
        let status = &quota["status"];
        let usage = |of_limits: bool| {
            let names = BTreeSet::from_iter(status["hard"].members().map(|(name, _)| name));
            let shown = names.into_iter().filter(|name| name.starts_with("limits.") == of_limits);
            let usage =
                shown.map(|name| format!("{name}: {}/{}", amount(&status["used"][name]), status["hard"][name].text()));
            Vec::from_iter(usage).join(", ").into()
        };
        vec![cells::name(quota), usage(false), usage(true), age(quota, now)]
    }
}

fn is_standard(name: &str) -> bool {
    name != "storage" && resource_list::is_standard(name)
}

fn validate_list(list: Field) {
    for (name, quantity) in list.entries() {
        resource_list::validate_name(quantity, name);
        if !name.contains('/') && !is_standard(name) {
            quantity.invalid_value(name, "must be a standard resource for quota");
        }
        resource_list::validate_amount(quantity, name);
    }
}

/// The standard resources that a scope can count.
fn counted_in(scope: &str) -> Option<&'static [&'static str]> {
    match scope {
        "BestEffort" => Some(&["pods"]),
        "Terminating" | "NotTerminating" | "NotBestEffort" | "PriorityClass" | "CrossNamespacePodAffinity" => {
            Some(&["pods", "cpu", "memory", "limits.cpu", "limits.memory", "requests.cpu", "requests.memory"])
        }
        "VolumeAttributesClass" => Some(&["persistentvolumeclaims", "requests.storage"]),
        _ => None,
    }
}

fn validate_scopes(list: Field, if_unknown: Field, scopes: BTreeSet<&str>, hard: &Value) {
    for scope in &scopes {
        match counted_in(scope) {
            None => if_unknown.invalid_value(*scope, "unsupported scope"),
            Some(counted) if hard.members().any(|(name, _)| is_standard(name) && !counted.contains(&name.as_str())) => {
                list.invalid("unsupported scope applied to resource");
            }
            Some(_) => {}
        }
    }
    if OPPOSITES.iter().any(|pair| pair.iter().all(|scope| scopes.contains(scope))) {
        list.invalid("conflicting scopes");
    }
}

fn validate_expression(expression: Field) {
    let (scope, operator, values) =
        (expression["scopeName"].text(), expression.get("operator"), expression.get("values"));
    let has_no_values = OPPOSITES.as_flattened().contains(&scope) || scope == "CrossNamespacePodAffinity";
    if has_no_values && operator.text() != "Exists" {
        operator.invalid("must be 'Exists' when scope is any of ResourceQuotaScopeTerminating, ResourceQuotaScopeNotTerminating, ResourceQuotaScopeBestEffort, ResourceQuotaScopeNotBestEffort or ResourceQuotaScopeCrossNamespacePodAffinity");
    }
    match (operator.text(), values.is_null()) {
        ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => {}
        ("In" | "NotIn", true) => {
            values.required("must be at least one value when `operator` is 'In' or 'NotIn' for scope selector")
        }
        ("Exists" | "DoesNotExist", false) => {
            values.invalid("must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector");
        }
        _ => operator.invalid("not a valid selector operator"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn a_scope_counts_only_what_it_can_match() {
        let scoped =
            |hard: Value| Trial::create(kind(), json!({"spec": {"hard": hard, "scopes": ["BestEffort"]}})).blamed;
        assert_eq!(scoped(json!({"pods": 1, "count/jobs.batch": 1})), [""; 0]);
        assert_eq!(scoped(json!({"cpu": 1})), ["spec.scopes Invalid"]);
        assert_eq!(scoped(json!({"pods": "500m"})), ["spec.hard[pods] Invalid"]);
    }

    #[test]
    fn the_table_parts_requests_from_limits() {
        let status = json!({"hard": {"pods": 5, "cpu": 1, "limits.cpu": 2}, "used": {"pods": 3}});
        let quota = Trial::create(kind(), json!({})).update_status(status);
        assert_eq!(
            (quota.cell("Request"), quota.cell("Limit")),
            (json!("cpu: 0/1, pods: 3/5"), json!("limits.cpu: 0/2"))
        );
    }
}
