//! Deployment: defaults, validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::pod::template;
use crate::kind::{Kind, Rules, Subresource};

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
}
