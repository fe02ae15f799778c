//! Instance: defaults, validation and columns.

use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use coracle_model::{Resource, fleet, names};
use serde_json::Value;

use super::{cells, machine};
use crate::kind::{Column, Kind, Rules, Subresource, age};
use crate::validation::Field;

pub fn kind() -> Kind {
    Kind {
        subresources: vec![Subresource::Status],
        has_generation: true,
        ..Kind::cluster_scoped(fleet::API_VERSION, "Instance", Resource::INSTANCES, Instance)
    }
}

struct Instance;

impl Rules for Instance {
    fn set_defaults(&self, instance: &mut Value) {
        machine::set_defaults(instance.at("spec").at("machine"));
    }

    fn prepare_create(&self, instance: &mut Value, _now: Timestamp) {
        instance.at("status").set("phase", "Booting");
    }

    fn validate(&self, instance: Field) {
        // It is the hostname label of the node too. A twin's instance has a node already, whose name may be longer.
        if let Some(name) = instance.get("metadata").optional("name") {
            name.must_pass(names::label_value);
        }
        let spec = instance.get("spec");
        spec.get("instanceGroup").must_be_set_and_pass(names::label_value);
        spec.get("zone").must_be_set_and_pass(names::label_value);
        spec.get("providerID").must_be_set();
        machine::validate(spec.get("machine"));
    }

    fn validate_update(&self, instance: Field, old: &Value) {
        if instance["spec"] != old["spec"] {
            instance.get("spec").forbidden("an instance cannot be changed: change its group, and delete it");
        }
    }

    fn validate_status_update(&self, instance: Field, _old: &Value) {
        instance.get("status").get("phase").must_be_one_of(&["Booting", "Running"]);
        if let Some(drain) = instance.get("status").optional("drain") {
            drain.get("reason").must_be_set_to_one_of(fleet::DrainReason::NAMES);
            drain.get("since").must_be_set();
        }
    }

    fn selectable_fields(&self) -> &[&str] {
        &["spec.instanceGroup", "spec.zone", "status.phase"]
    }

    fn columns(&self) -> Vec<Column> {
        let texts = ["Group", "Status", "Machine Type", "Zone", "Kept For"].map(Column::text);
        let wide = ["Provider ID", "Message"].map(|name| Column::text(name).wide());
        [Column::NAME].into_iter().chain(texts).chain([Column::AGE]).chain(wide).collect()
    }

    fn cells(&self, instance: &Value, now: Timestamp) -> Vec<Value> {
        let (spec, status) = (&instance["spec"], &instance["status"]);
        let (state, message) = match &status["drain"] {
            _ if !instance["metadata"]["deletionTimestamp"].is_null() => ("Terminating", &Value::Null),
            Value::Null => (status["phase"].text(), &status["scaleDown"]["message"]),
            drain => ("Draining", &drain["blocker"]),
        };
        vec![
            cells::name(instance),
            spec["instanceGroup"].clone(),
            state.into(),
            machine::type_cell(&spec["machine"]),
            spec["zone"].clone(),
            cells::text_or(&status["scaleDown"]["reason"], "<none>"),
            age(instance, now),
            spec["providerID"].clone(),
            cells::text_or(message, "<none>"),
        ]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn an_instance_starts_out_booting_and_never_changes() {
        let instance = Trial::create(kind(), json!({"spec": {"instanceGroup": "a", "zone": "b"}}));
        assert_eq!(instance.blamed, ["spec.providerID Required"]);
        assert_eq!(instance.cell("Status"), "Booting");
        assert_eq!(instance.update(|instance| instance.at("spec").set("zone", "c")).blamed, ["spec Forbidden"]);
    }
}
