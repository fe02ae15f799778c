//! Deployment: defaults, validation and columns.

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
        short_names: vec!["deploy".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Scale, Subresource::Status],
        has_generation: true,
        ..Kind::namespaced("apps/v1", "Deployment", Resource::DEPLOYMENTS, Deployment)
    }
}

struct Deployment;

impl Rules for Deployment {
    fn set_defaults(&self, deployment: &mut Value) {
        let spec = deployment.at("spec");
        spec.set_default("replicas", 1);
        spec.set_default("revisionHistoryLimit", 10);
        spec.set_default("progressDeadlineSeconds", 600);
        let strategy = spec.at("strategy");
        strategy.set_default("type", "RollingUpdate");
        if strategy["type"] == "RollingUpdate" {
            strategy.at("rollingUpdate").set_absent("maxSurge", "25%");
            strategy.at("rollingUpdate").set_absent("maxUnavailable", "25%");
        }
        template::set_defaults(spec);
    }

    fn prepare_create(&self, deployment: &mut Value, _now: Timestamp) {
        template::drop_gated_fields(deployment.at("spec"));
    }

    fn prepare_update(&self, deployment: &mut Value, _old: &Value) {
        template::drop_gated_fields(deployment.at("spec"));
    }

    fn prepare_status_update(&self, deployment: &mut Value, old: &Value) {
        deployment.at("metadata").set("labels", old["metadata"]["labels"].clone());
        deployment.at("status").remove("terminatingReplicas");
    }

    /// Annotations count, because they are copied to replica sets.
    fn starts_new_generation(&self, deployment: &Value, old: &Value) -> bool {
        deployment["spec"] != old["spec"] || deployment["metadata"]["annotations"] != old["metadata"]["annotations"]
    }

    fn validate(&self, deployment: Field) {
        let spec = deployment.get("spec");
        workload::validate_replicated(spec);
        validate_strategy(spec.get("strategy"));
        spec.must_not_have_negative(&["revisionHistoryLimit", "progressDeadlineSeconds"]);
        if spec["progressDeadlineSeconds"].int() <= spec["minReadySeconds"].int() {
            spec.get("progressDeadlineSeconds").invalid("must be greater than minReadySeconds");
        }
    }

    fn validate_update(&self, deployment: Field, old: &Value) {
        self.validate(deployment);
        deployment.get("spec").get("selector").must_equal(&old["spec"]["selector"]);
    }

    fn validate_status_update(&self, deployment: Field, old: &Value) {
        let status = deployment.get("status");
        workload::validate_replica_counts(status, &["updatedReplicas"]);
        status.must_not_have_negative(&["unavailableReplicas"]);
        workload::collisions_must_not_fall(status, &old["status"]);
    }

    fn warnings(&self, deployment: &Value, old: Option<&Value>) -> Vec<String> {
        workload::warnings(deployment, old)
    }

    fn columns(&self) -> Vec<Column> {
        workload::columns(["Ready", "Up-to-date", "Available"].map(Column::text))
    }

    fn cells(&self, deployment: &Value, now: Timestamp) -> Vec<Value> {
        let [updated, available] = workload::counts(deployment, ["updatedReplicas", "availableReplicas"]);
        workload::cells(deployment, [workload::readiness(deployment), updated, available, kind::age(deployment, now)])
    }
}

fn validate_strategy(strategy: Field) {
    let rolling = strategy.get("rollingUpdate");
    match strategy["type"].text() {
        "Recreate" if rolling.is_null() => {}
        "Recreate" => rolling.forbidden("may not be specified when strategy `type` is 'Recreate'"),
        "RollingUpdate" => {
            let unavailable = rolling.get("maxUnavailable");
            if (workload::validate_share(unavailable), workload::validate_budget(rolling.get("maxSurge"))) == (0, 0) {
                unavailable.invalid("may not be 0 when `maxSurge` is 0");
            }
        }
        _ => strategy.showing(&strategy.value["type"]).not_supported(&["Recreate", "RollingUpdate"]),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;
    use crate::kinds::workload::tests::workload;

    #[test]
    fn a_rollout_needs_room_to_move() {
        let stuck = json!({"strategy": {"rollingUpdate": {"maxSurge": "0%", "maxUnavailable": 0}}});
        assert_eq!(
            Trial::create(kind(), workload(stuck)).blamed,
            ["spec.strategy.rollingUpdate.maxUnavailable Invalid"]
        );
    }

    #[test]
    fn the_selector_is_fixed_and_selects_the_template() {
        let created = Trial::create(kind(), workload(json!({})));
        assert_eq!([created.cell("Ready"), created.cell("Selector")], ["0/1", "app=web"]);
        let updated = created.update(|it| it["spec"]["selector"]["matchLabels"].set("app", "other"));
        assert_eq!(updated.blamed, ["spec.template.metadata.labels Invalid", "spec.selector Invalid"]);
    }
}
