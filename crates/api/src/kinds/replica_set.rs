//! ReplicaSet: defaults, validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::pod::template;
use crate::kind::{Kind, Rules, Subresource};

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
}
