//! DaemonSet: defaults, validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::pod::template;
use crate::kind::{Kind, Rules, Subresource};

/// Counts the changes of the pod template.
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ds".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Status],
        has_generation: true,
        ..Kind::namespaced("apps/v1", "DaemonSet", Resource::DAEMON_SETS, DaemonSet)
    }
}

struct DaemonSet;

impl Rules for DaemonSet {
    fn set_defaults(&self, set: &mut Value) {
        let spec = set.at("spec");
        spec.set_default("revisionHistoryLimit", 10);
        let strategy = spec.at("updateStrategy");
        strategy.set_default("type", "RollingUpdate");
        if strategy["type"] == "RollingUpdate" {
            strategy.at("rollingUpdate").set_absent("maxSurge", 0);
            strategy.at("rollingUpdate").set_absent("maxUnavailable", 1);
        }
        template::set_defaults(spec);
    }

    fn prepare_create(&self, set: &mut Value, _now: Timestamp) {
        template::drop_gated_fields(set.at("spec"));
        set_template_generation(set, template_generation(set).max(1));
    }

    fn prepare_update(&self, set: &mut Value, old: &Value) {
        template::drop_gated_fields(set.at("spec"));
        let changed = set["spec"]["template"] != old["spec"]["template"];
        set_template_generation(set, template_generation(old).saturating_add(changed.into()));
    }

    fn prepare_status_update(&self, set: &mut Value, old: &Value) {
        set_template_generation(set, template_generation(old));
    }
}

fn template_generation(set: &Value) -> i64 {
    set["metadata"]["annotations"][TEMPLATE_GENERATION].text().parse().unwrap_or_default()
}

fn set_template_generation(set: &mut Value, generation: i64) {
    set.at("metadata").at("annotations").set(TEMPLATE_GENERATION, generation.to_string());
}
