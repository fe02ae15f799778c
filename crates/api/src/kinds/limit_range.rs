//! LimitRange: defaults and validation.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::{Quantity, names};
use serde_json::Value;
use std::collections::BTreeSet;

use super::resource_list::{self, amount};
use crate::kind::{Kind, Rules};
use crate::validation::Field;

const LISTS: [&str; 5] = ["max", "min", "default", "defaultRequest", "maxLimitRequestRatio"];

/// A list that may not exceed another, that other, and which of the two is blamed.
const ORDER: [(&str, &str, &str); 6] = [
    ("min", "max", "min"),
    ("min", "defaultRequest", "defaultRequest"),
    ("defaultRequest", "max", "defaultRequest"),
    ("defaultRequest", "default", "defaultRequest"),
    ("min", "default", "default"),
    ("default", "max", "default"),
];

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["limits".into()],
        creates_on_update: true,
        ..Kind::namespaced("v1", "LimitRange", Resource::LIMIT_RANGES, LimitRange)
    }
}

struct LimitRange;

impl Rules for LimitRange {
    fn set_defaults(&self, range: &mut Value) {
        for limit in range.at("spec").items_at("limits") {
            if limit["type"] == "Container" {
                for (list, source) in [("default", "max"), ("defaultRequest", "default"), ("defaultRequest", "min")] {
                    for (name, quantity) in limit[source].clone().members() {
                        limit.at(list).set_default(name, quantity.clone());
                    }
                }
            }
            for list in LISTS {
                limit.get_mut(list).into_iter().for_each(resource_list::round);
            }
        }
    }

    fn validate(&self, range: Field) {
        let mut seen = BTreeSet::new();
        for limit in range.get("spec").get("limits").each() {
            let limit_type = limit.get("type");
            limit_type.must_pass(type_problems);
            if !seen.insert(limit_type.text()) {
                limit_type.duplicate();
            }
            if limit_type.text() == "PersistentVolumeClaim"
                && limit["min"]["storage"].is_null()
                && limit["max"]["storage"].is_null()
            {
                limit
                    .get("limits")
                    .required("either minimum or maximum storage value is required, but neither was provided");
            }
            let mut resources = BTreeSet::new();
            for member in LISTS {
                let list = limit.get(member);
                if is_ignored(limit, member) && !list.is_null() {
                    list.forbidden("may not be specified when `type` is 'Pod'");
                    continue;
                }
                for (name, quantity) in list.entries() {
                    resources.insert(name);
                    match limit_type.text() {
                        "Pod" | "Container" => resource_list::validate_container_name(quantity, name),
                        _ => drop(resource_list::validate_name(quantity, name)),
                    }
                }
            }
            resources.into_iter().for_each(|name| validate_amounts(limit, name));
        }
    }
}

/// A pod as a whole gets no defaults.
fn is_ignored(limit: Field, list: &str) -> bool {
    limit["type"] == "Pod" && list.starts_with("default")
}

fn type_problems(name: &str) -> names::Problems {
    let mut problems = names::qualified_name(name);
    if problems.is_empty() && !name.contains('/') && !matches!(name, "Pod" | "Container" | "PersistentVolumeClaim") {
        problems.push("must be a standard limit type or fully qualified".to_owned());
    }
    problems
}

fn validate_amounts(limit: Field, name: &str) {
    let of = |list: &str| limit[list].get(name).filter(|_| !is_ignored(limit, list)).map(amount);
    for (lower, upper, blamed) in ORDER {
        if let Some((low, high)) = of(lower).zip(of(upper)).filter(|(low, high)| low > high) {
            let words = |list| match list {
                "defaultRequest" => "default request",
                "default" if lower == "defaultRequest" => "default limit",
                list => list,
            };
            let detail = format!("{} value {low} is greater than {} value {high}", words(lower), words(upper));
            limit.get(blamed).key(name).invalid(detail);
        }
    }
    if let Some(ratio) = of("maxLimitRequestRatio") {
        let field = limit.get("maxLimitRequestRatio").key(name);
        if ratio < Quantity::from_millis(1000) {
            field.invalid(format_args!("ratio {ratio} is less than 1"));
        }
        if let Some((min, max)) = of("min").zip(of("max")) {
            let widest = max.nanos() as f64 / min.nanos() as f64;
            if ratio.millis() as f64 / 1000.0 > widest {
                field.invalid(format_args!("ratio {ratio} is greater than max/min = {widest:.6}"));
            }
        }
    }
    if let Some((default, request)) = of("default").zip(of("defaultRequest"))
        && default != request
        && (resource_list::is_huge_pages(name) || !resource_list::is_native(name))
    {
        let detail = format!("default value {default} must equal to defaultRequest value {request} in {name}");
        limit.get("defaultRequest").key(name).invalid(detail);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    fn limited(limit: Value) -> Trial {
        Trial::create(kind(), json!({"spec": {"limits": [limit]}}))
    }

    #[test]
    fn a_containers_defaults_follow_its_bounds() {
        let range = limited(json!({"type": "Container", "max": {"cpu": "2"}, "min": {"cpu": "1", "memory": "1Mi"}}));
        let limit = &range.object["spec"]["limits"][0];
        assert_eq!(limit["default"], json!({"cpu": "2"}));
        assert_eq!(limit["defaultRequest"], json!({"cpu": "2", "memory": "1Mi"}));
    }

    #[test]
    fn bounds_are_in_order_and_leave_room_for_the_ratio() {
        let pod = |min, ratio| {
            limited(
                json!({"type": "Pod", "min": {"cpu": min}, "max": {"cpu": 4}, "maxLimitRequestRatio": {"cpu": ratio}}),
            )
            .blamed
        };
        assert_eq!(pod(1, 4), [""; 0]);
        assert_eq!(pod(2, 4), ["spec.limits[0].maxLimitRequestRatio[cpu] Invalid"]);
        assert_eq!(pod(5, 1)[0], "spec.limits[0].min[cpu] Invalid");
    }
}
