//! ReplicationController: defaults, validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::selector::Selector;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::pod::template;
use super::{cells, workload};
use crate::kind::{self, Column, Kind, Rules, Subresource};
use crate::validation::Field;

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["rc".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Scale, Subresource::Status],
        has_generation: true,
        orphans_by_default: true,
        ..Kind::namespaced("v1", "ReplicationController", Resource::REPLICATION_CONTROLLERS, ReplicationController)
    }
}

struct ReplicationController;

impl Rules for ReplicationController {
    fn set_defaults(&self, controller: &mut Value) {
        let labels = controller["spec"]["template"]["metadata"]["labels"].clone();
        controller.at("metadata").set_absent("labels", labels.clone());
        let spec = controller.at("spec");
        spec.set_absent("selector", labels);
        spec.set_default("replicas", 1);
        template::set_defaults(spec);
    }

    fn prepare_create(&self, controller: &mut Value, _now: Timestamp) {
        template::drop_gated_fields(controller.at("spec"));
    }

    fn prepare_update(&self, controller: &mut Value, _old: &Value) {
        template::drop_gated_fields(controller.at("spec"));
    }

    fn validate(&self, controller: Field) {
        let spec = controller.get("spec");
        spec.must_not_have_negative(&["minReadySeconds", "replicas"]);
        spec.must_have(&["selector"]);
        if spec.get("template").must_be_set() {
            workload::must_select_template(spec, Some(&Selector::from(&workload::as_labels(&spec["selector"]))));
            template::validate(spec);
            workload::pods_must_last(spec, "ReplicationController");
        }
    }

    fn validate_status_update(&self, controller: Field, _old: &Value) {
        workload::validate_replica_counts(controller.get("status"), &["fullyLabeledReplicas"]);
    }

    fn warnings(&self, controller: &Value, old: Option<&Value>) -> Vec<String> {
        workload::warnings(controller, old)
    }

    fn selectable_fields(&self) -> &[&str] {
        &["status.replicas"]
    }

    fn columns(&self) -> Vec<Column> {
        workload::columns(["Desired", "Current", "Ready"].map(Column::integer))
    }

    fn cells(&self, controller: &Value, now: Timestamp) -> Vec<Value> {
        let spec = &controller["spec"];
        let [current, ready] = workload::counts(controller, ["replicas", "readyReplicas"]);
        let [containers, images] = template::cells(spec);
        let (age, selector) = (kind::age(controller, now), cells::labels(&spec["selector"]));
        vec![cells::name(controller), spec["replicas"].clone(), current, ready, age, containers, images, selector]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;
    use crate::kinds::workload::tests::workload;

    #[test]
    fn the_templates_labels_are_the_default_labels_and_selector() {
        let controller = Trial::create(kind(), workload(json!({"selector": {}})));
        assert_eq!(controller.blamed, [""; 0]);
        assert_eq!(controller.object["metadata"]["labels"], json!({"app": "web"}));
        assert_eq!(controller.cell("Selector"), "app=web");
    }
}
