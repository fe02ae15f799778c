//! ReplicaSet: defaults, validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::pod::template;
use super::workload;
use crate::kind::{self, Column, Kind, Rules, Subresource};
use crate::validation::Field;

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["rs".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Scale, Subresource::Status],
        has_generation: true,
        ..Kind::namespaced("apps/v1", "ReplicaSet", Resource::REPLICA_SETS, ReplicaSet)
    }
}

struct ReplicaSet;

impl Rules for ReplicaSet {
    fn set_defaults(&self, set: &mut Value) {
        set.at("spec").set_default("replicas", 1);
        template::set_defaults(set.at("spec"));
    }

    fn prepare_create(&self, set: &mut Value, _now: Timestamp) {
        template::drop_gated_fields(set.at("spec"));
    }

    fn prepare_update(&self, set: &mut Value, _old: &Value) {
        template::drop_gated_fields(set.at("spec"));
    }

    fn prepare_status_update(&self, set: &mut Value, _old: &Value) {
        set.at("status").remove("terminatingReplicas");
    }

    fn validate(&self, set: Field) {
        workload::validate_replicated(set.get("spec"));
    }

    fn validate_update(&self, set: Field, old: &Value) {
        self.validate(set);
        set.get("spec").get("selector").must_equal(&old["spec"]["selector"]);
    }

    fn validate_status_update(&self, set: Field, _old: &Value) {
        workload::validate_replica_counts(set.get("status"), &["fullyLabeledReplicas"]);
    }

    fn warnings(&self, set: &Value, old: Option<&Value>) -> Vec<String> {
        workload::warnings(set, old)
    }

    fn columns(&self) -> Vec<Column> {
        workload::columns(["Desired", "Current", "Ready"].map(Column::integer))
    }

    fn cells(&self, set: &Value, now: Timestamp) -> Vec<Value> {
        let [current, ready] = workload::counts(set, ["replicas", "readyReplicas"]);
        workload::cells(set, [set["spec"]["replicas"].clone(), current, ready, kind::age(set, now)])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;
    use crate::kinds::workload::tests::workload;

    #[test]
    fn no_more_replicas_are_available_than_ready() {
        let status = json!({"replicas": 2, "readyReplicas": 1, "availableReplicas": 2});
        let updated = Trial::create(kind(), workload(json!({}))).update_status(status);
        assert_eq!(updated.blamed, ["status.availableReplicas Invalid"]);
        assert_eq!(updated.cell("Current"), 2);
    }
}
