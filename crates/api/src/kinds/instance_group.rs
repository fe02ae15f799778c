//! InstanceGroup: defaults, validation and columns.

use coracle_model::json::Json;
use coracle_model::names::{self, Problems};
use coracle_model::time::Timestamp;
use coracle_model::{Resource, conditions, fleet};
use serde_json::{Value, json};

use super::{cells, machine, workload};
use crate::kind::{Column, Kind, Rules, Subresource, age};
use crate::validation::Field;

const DEFAULT_ZONE: &str = "us-east-2a";
/// A node's name is six characters longer, and must fit in its hostname label.
const MAX_NAME_LENGTH: usize = 57;

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ig".into()],
        subresources: vec![Subresource::Scale, Subresource::Status],
        has_generation: true,
        ..Kind::cluster_scoped(fleet::API_VERSION, "InstanceGroup", Resource::INSTANCE_GROUPS, InstanceGroup)
    }
}

struct InstanceGroup;

impl Rules for InstanceGroup {
    fn set_defaults(&self, group: &mut Value) {
        let spec = group.at("spec");
        machine::set_defaults(spec);
        spec.set_default("minSize", spec["maxSize"].as_i64().map_or(1, |max| max.clamp(0, 1)));
        spec.set_default("maxSize", spec["minSize"].int().max(spec["replicas"].int()));
        spec.set_default("zones", json!([DEFAULT_ZONE]));
    }

    fn prepare_create(&self, group: &mut Value, _now: Timestamp) {
        let spec = group.at("spec");
        spec.set_default("replicas", spec["minSize"].int().max(0));
    }

    /// The autoscaler sets the target size too, so an update that does not choose one keeps it, within the bounds.
    fn prepare_update(&self, group: &mut Value, old: &Value) {
        let (spec, target) = (group.at("spec"), &old["spec"]["replicas"]);
        if spec["replicas"].is_null() || spec["replicas"] == *target {
            spec.set("replicas", target.int().min(spec["maxSize"].int()).max(spec["minSize"].int()));
        }
    }

    fn name_problems(&self, name: &str) -> Problems {
        let too_long =
            (name.len() > MAX_NAME_LENGTH).then(|| format!("must be no more than {MAX_NAME_LENGTH} characters"));
        names::dns_subdomain(name).into_iter().chain(too_long).collect()
    }

    fn validate(&self, group: Field) {
        let spec = group.get("spec");
        validate_sizes(spec);
        machine::validate(spec);
        spec.get("zones").each().for_each(|zone| zone.must_be_set_and_pass(names::label_value));
        spec.get("zones").must_not_repeat();
        spec.get("zoneSizes").entries().for_each(|(_, size)| size.must_be_within(0..=fleet::MAX_GROUP_SIZE));
        let pace = spec.get("rollingUpdate");
        let [surge, unavailable] =
            ["maxSurge", "maxUnavailable"].map(|it| pace.optional(it).map(workload::validate_share));
        if surge == Some(0) && unavailable == Some(0) {
            pace.get("maxUnavailable").invalid("may not be 0 when maxSurge is 0");
        }
    }

    fn validate_status_update(&self, group: Field, _old: &Value) {
        ["replicas", "readyReplicas", "updatedReplicas"]
            .into_iter()
            .for_each(|count| group.get("status").get(count).must_not_be_negative());
    }

    fn columns(&self) -> Vec<Column> {
        let sizes = ["Min", "Max", "Target", "Ready"].map(Column::integer);
        let wide = ["Provider", "Taints", "Message"].map(|name| Column::text(name).wide());
        [Column::NAME, Column::text("Role"), Column::text("Machine Type")]
            .into_iter()
            .chain(sizes)
            .chain([Column::text("Status"), Column::text("Zones"), Column::AGE])
            .chain(wide)
            .collect()
    }

    fn cells(&self, group: &Value, now: Timestamp) -> Vec<Value> {
        let (spec, ready) = (&group["spec"], conditions::find(&group["status"], "Ready").unwrap_or(&Value::Null));
        let list = |field: &str| cells::joined_or(spec[field].items().iter().map(Json::text), "<none>");
        vec![
            cells::name(group),
            spec["role"].clone(),
            machine::type_cell(spec),
            spec["minSize"].clone(),
            spec["maxSize"].clone(),
            spec["replicas"].clone(),
            group["status"]["readyReplicas"].int().into(),
            cells::text_or(&ready["reason"], "<unknown>"),
            list("zones"),
            age(group, now),
            spec["provider"].clone(),
            list("taints"),
            cells::text_or(&ready["message"], "<none>"),
        ]
    }
}

fn validate_sizes(spec: Field) {
    let [min, max, target] = ["minSize", "maxSize", "replicas"].map(|field| spec.get(field));
    let errors = spec.error_count();
    [min, max].into_iter().for_each(|size| size.must_be_within(0..=fleet::MAX_GROUP_SIZE));
    if spec.error_count() > errors {
        return;
    }
    if min.int() > max.int() {
        min.invalid(format_args!("must not be greater than maxSize ({})", max.int()));
    } else if !(min.int()..=max.int()).contains(&target.int()) {
        target.invalid(format_args!("must be between minSize ({}) and maxSize ({})", min.int(), max.int()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::trial::Trial;

    fn group(spec: Value) -> Trial {
        Trial::create(kind(), json!({"spec": spec}))
    }

    #[test]
    fn an_empty_group_is_one_simulated_t3_medium() {
        let group = group(json!({}));
        let expected = json!({
            "provider": "simulated", "role": "Node", "machineType": "t3.medium",
            "minSize": 1, "maxSize": 1, "replicas": 1, "zones": ["us-east-2a"],
        });
        assert_eq!((&group.object["spec"], group.blamed.len()), (&expected, 0));
    }

    #[test]
    fn cpu_and_memory_stand_in_for_a_machine_type() {
        assert_eq!(group(json!({"resources": {"cpu": "4", "memory": "1Gi"}})).cell("Machine Type"), "<custom>");
        assert_eq!(group(json!({"resources": {"a.b/c": "4"}})).cell("Machine Type"), "t3.medium");
    }

    #[test]
    fn the_target_size_is_kept_follows_the_bounds_and_may_not_leave_them() {
        let group = group(json!({"minSize": 1, "maxSize": 6, "replicas": 4}));
        let group = group.update(|group| drop(group.at("spec").remove("replicas")));
        assert_eq!(group.cell("Target"), 4);
        let group = group.update(|group| group.at("spec").set("maxSize", 2));
        assert_eq!((group.cell("Target"), group.blamed.len()), (2.into(), 0));
        assert_eq!(group.update(|group| group.at("spec").set("replicas", 3)).blamed, ["spec.replicas Invalid"]);
    }

    #[test]
    fn each_fault_names_its_field() {
        for (spec, blamed) in [
            (json!({"minSize": 3, "maxSize": 2}), "spec.minSize Invalid"),
            (json!({"minSize": -1, "maxSize": 2}), "spec.minSize Invalid"),
            (json!({"maxSize": 1_000_000}), "spec.maxSize Invalid"),
            (json!({"machineType": "t3.meduim"}), "spec.machineType Invalid"),
            (json!({"provider": "aws"}), "spec.provider NotSupported"),
            (json!({"role": "Master"}), "spec.role NotSupported"),
            (json!({"taints": ["a=b"]}), "spec.taints[0] Invalid"),
            (json!({"taints": ["a=b:NoSchedule", "a:NoSchedule"]}), "spec.taints[1] Duplicate"),
            (json!({"bootTime": "-5s"}), "spec.bootTime Invalid"),
            (json!({"zoneSizes": {"a": -1}}), "spec.zoneSizes[a] Invalid"),
            (json!({"rollingUpdate": {"maxSurge": "some"}}), "spec.rollingUpdate.maxSurge Invalid"),
            (
                json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "0%"}}),
                "spec.rollingUpdate.maxUnavailable Invalid",
            ),
            (json!({"zones": ["a", "a"]}), "spec.zones[1] Duplicate"),
            (json!({"resources": {"gpu": "1"}}), "spec.resources[gpu] Invalid"),
            (json!({"resources": {"pods": "300"}}), "spec.resources[pods] Invalid"),
            (
                json!({"nodeLabels": {"kubernetes.io/hostname": "a"}}),
                "spec.nodeLabels[kubernetes.io/hostname] Forbidden",
            ),
        ] {
            assert_eq!(group(spec).blamed, [blamed]);
        }
    }
}
