//! PodDisruptionBudget: defaults, validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::names::{self, Problems};
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::{cells, workload};
use crate::kind::{self, Column, Kind, Rules, Subresource};
use crate::validation::{Field, conditions, metadata};

const BOUNDS: [&str; 2] = ["minAvailable", "maxUnavailable"];

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["pdb".into()],
        subresources: vec![Subresource::Status],
        has_generation: true,
        allows_blind_update: false,
        ..Kind::namespaced("policy/v1", "PodDisruptionBudget", Resource::DISRUPTION_BUDGETS, PodDisruptionBudget)
    }
}

struct PodDisruptionBudget;

impl Rules for PodDisruptionBudget {
    fn name_problems(&self, name: &str) -> Problems {
        names::path_segment(name)
    }

    fn allows_bare_finalizers(&self) -> bool {
        true
    }

    fn validate(&self, budget: Field) {
        let spec = budget.get("spec");
        if BOUNDS.iter().all(|bound| !spec[bound].is_null()) {
            spec.invalid("minAvailable and maxUnavailable cannot be both set");
        }
        for bound in BOUNDS {
            workload::validate_share(spec.get(bound));
        }
        metadata::label_selector(spec.get("selector"));
        if let Some(policy) = spec.optional("unhealthyPodEvictionPolicy") {
            policy.must_be_one_of(&["AlwaysAllow", "IfHealthyBudget"]);
        }
    }

    fn validate_status_update(&self, budget: Field, _old: &Value) {
        let status = budget.get("status");
        conditions::validate(status.get("conditions"));
        status.must_not_have_negative(&["disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"]);
    }

    fn columns(&self) -> Vec<Column> {
        let [least, most] = ["Min Available", "Max Unavailable"].map(Column::text);
        vec![Column::NAME, least, most, Column::integer("Allowed Disruptions"), Column::AGE]
    }

    fn cells(&self, budget: &Value, now: Timestamp) -> Vec<Value> {
        let [least, most] = BOUNDS.map(|bound| match &budget["spec"][bound] {
            Value::Number(count) => count.to_string().into(),
            percentage => cells::text_or(percentage, "N/A"),
        });
        let allowed = budget["status"]["disruptionsAllowed"].int().into();
        vec![cells::name(budget), least, most, allowed, kind::age(budget, now)]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn a_budget_has_one_bound_of_at_most_everything() {
        let budget = Trial::create(kind(), json!({"spec": {"minAvailable": 0, "maxUnavailable": "101%"}}));
        assert_eq!(budget.blamed, ["spec Invalid", "spec.maxUnavailable Invalid"]);
        assert_eq!(budget.cell("Min Available"), "0");
    }
}
