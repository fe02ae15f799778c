//! Node: defaults, validation and columns.

use std::collections::BTreeSet;

use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use coracle_model::views::NodeState;
use coracle_model::{Object, Resource, Text, names};
use serde_json::{Map, Value, json};

use super::resource_list;
use crate::kind::{Column, Kind, Rules, Subresource, age};
use crate::validation::{Fault, Field, Findings, addresses};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["no".into()],
        subresources: vec![Subresource::Status],
        ..Kind::cluster_scoped("v1", "Node", Resource::NODES, Node)
    }
}

struct Node;

impl Rules for Node {
    fn set_defaults(&self, node: &mut Value) {
        // Where the two disagree, the older field wins.
        let spec = node.at("spec");
        if spec["podCIDR"].is_null() {
            spec.set("podCIDR", spec["podCIDRs"].get(0).filter(|cidr| !cidr.is_zero()).cloned());
        } else if spec["podCIDR"] != spec["podCIDRs"][0] {
            spec.set("podCIDRs", json!([spec["podCIDR"]]));
        }
        let status = node.at("status");
        if status["allocatable"].is_null() {
            status.set("allocatable", status["capacity"].clone());
        }
        for list in ["capacity", "allocatable"] {
            status.get_mut(list).into_iter().for_each(resource_list::round);
        }
    }

    fn accepts_initial_status(&self) -> bool {
        true
    }

    // Dynamic kubelet configuration is gone, and its fields are never stored.
    fn prepare_create(&self, node: &mut Value, _now: Timestamp) {
        node.at("spec").remove("configSource");
        node.at("status").remove("config");
    }

    fn prepare_update(&self, node: &mut Value, _old: &Value) {
        node.at("spec").remove("configSource");
    }

    fn prepare_status_update(&self, node: &mut Value, _old: &Value) {
        node.at("status").remove("config");
    }

    fn validate(&self, node: Field) {
        // Upstream blames taints and swap under `metadata`.
        validate_taints(node.get("metadata").get("taints").showing(&node.value["spec"]["taints"]));
        validate_annotations(node.get("metadata").get("annotations"));
        validate_resources(node.get("status"));
        let swap = node.get("metadata").get("nodeSwapStatus").showing(&node.value["status"]["nodeInfo"]["swap"]);
        swap.optional("capacity").into_iter().for_each(Field::must_be_positive);
        let cidrs = node.get("spec").get("podCIDRs");
        cidrs.each().for_each(|cidr| cidr.must_pass(addresses::sloppy_cidr));
        addresses::one_of_each_family(cidrs, "CIDR", |cidr| Some(addresses::parse_cidr(cidr)?.addr()));
    }

    fn validate_update(&self, node: Field, old: &Value) {
        self.validate(node);
        validate_addresses(node.get("status"));
        let (spec, old) = (node.get("spec"), &old["spec"]);
        for (member, name) in [("podCIDRs", "podCIDR"), ("providerID", "providerID")] {
            if !old[member].is_zero() && spec[member] != old[member] {
                spec.get(member)
                    .forbidden(format_args!("node updates may not change {name} except from \"\" to valid"));
            }
        }
        if spec["externalID"] != old["externalID"] {
            spec.get("externalID").forbidden("may not be updated");
        }
    }

    fn validate_status_update(&self, node: Field, _old: &Value) {
        validate_annotations(node.get("metadata").get("annotations"));
        validate_resources(node.get("status"));
        validate_addresses(node.get("status"));
    }

    fn warnings(&self, node: &Value, _old: Option<&Value>) -> Vec<String> {
        Findings::warnings(node, |node| {
            if let Some(id) = node.get("spec").optional("externalID") {
                id.warn("this field is deprecated, and is unused by Kubernetes");
            }
            node.get("spec").get("podCIDRs").each().for_each(addresses::warn_of_cidr);
        })
    }

    fn selectable_fields(&self) -> &[&str] {
        &["spec.unschedulable"]
    }

    fn field(&self, node: &Object, _path: &str) -> Text {
        node.view::<NodeState>().spec.unschedulable.to_string().into()
    }

    fn columns(&self) -> Vec<Column> {
        let narrow =
            [Column::NAME, Column::text("Status"), Column::text("Roles"), Column::AGE, Column::text("Version")];
        let wide = ["Internal-IP", "External-IP", "OS-Image", "Kernel-Version", "Container-Runtime"];
        narrow.into_iter().chain(wide.map(|name| Column::text(name).wide())).collect()
    }

    fn cells(&self, node: &Value, now: Timestamp) -> Vec<Value> {
        let info = &node["status"]["nodeInfo"];
        let known = |member: &str| if info[member].is_zero() { "<unknown>".into() } else { info[member].clone() };
        let address = |address_type: &str| {
            let found = node["status"]["addresses"].items().iter().find(|address| address["type"] == address_type);
            found.map_or("<none>".into(), |address| address["address"].clone())
        };
        vec![
            node["metadata"]["name"].clone(),
            readiness(node).into(),
            roles(node).into(),
            age(node, now),
            info["kubeletVersion"].text().into(),
            address("InternalIP"),
            address("ExternalIP"),
            known("osImage"),
            known("kernelVersion"),
            known("containerRuntimeVersion"),
        ]
    }
}

/// Two annotations that hold JSON, from before there were fields for it.
fn validate_annotations(annotations: Field) {
    const TAINTS: &str = "scheduler.alpha.kubernetes.io/taints";
    const AVOID_PODS: &str = "scheduler.alpha.kubernetes.io/preferAvoidPods";
    if !annotations[TAINTS].is_zero() {
        match serde_json::from_str::<Option<Vec<Map<String, Value>>>>(annotations[TAINTS].text()) {
            Ok(taints) => validate_taints(annotations.get(TAINTS).showing(&taints.into())),
            Err(error) => annotations.invalid_value(TAINTS, error),
        }
    }
    if annotations[AVOID_PODS].is_zero() {
        return;
    }
    let avoided: Value = match serde_json::from_str::<Option<Map<String, Value>>>(annotations[AVOID_PODS].text()) {
        Ok(avoided) => avoided.into(),
        Err(error) => return annotations.get("AvoidPods").invalid_value(AVOID_PODS, error),
    };
    for entry in annotations.get(AVOID_PODS).showing(&avoided["preferAvoidPods"]).each() {
        let (signature, owner) = (entry.get("PodSignature"), &entry["podSignature"]["podController"]);
        if owner.is_null() {
            signature.required("");
        } else if !owner["controller"].is_true() {
            signature.get("PodController").get("Controller").invalid_value(false, "must point to a controller");
        }
    }
}

fn validate_taints(taints: Field) {
    let mut seen = BTreeSet::new();
    for taint in taints.each() {
        let (key, effect) = (taint.get("key"), taint.get("effect"));
        key.must_pass(names::qualified_name);
        let problems = names::label_value(taint["value"].text());
        if !problems.is_empty() {
            taint.get("value").invalid(problems.join(";"));
        }
        if effect.must_be_set() {
            effect.must_be_one_of(&["NoSchedule", "PreferNoSchedule", "NoExecute"]);
        }
        if !seen.insert((key.text(), effect.text())) {
            let detail = "taints must be unique by key and effect pair";
            taint.report(Fault::Duplicate, Some(taint.value.clone()), detail);
        }
    }
}

fn validate_resources(status: Field) {
    for list in [status.get("capacity"), status.get("allocatable")] {
        list.members().for_each(|(name, _)| resource_list::validate_amount(list.dotted_key(name), name));
    }
}

fn validate_addresses(status: Field) {
    let mut seen = BTreeSet::new();
    for address in status.get("addresses").each() {
        if !seen.insert((address.value["type"].text(), address.value["address"].text())) {
            address.duplicate();
        }
    }
}

fn readiness(node: &Value) -> String {
    let ready = match node["status"]["conditions"].items().iter().rfind(|condition| condition["type"] == "Ready") {
        Some(condition) if condition["status"] == "True" => "Ready",
        Some(_) => "NotReady",
        None => "Unknown",
    };
    if node["spec"]["unschedulable"].is_true() { format!("{ready},SchedulingDisabled") } else { ready.to_owned() }
}

fn roles(node: &Value) -> String {
    let roles: BTreeSet<&str> = node["metadata"]["labels"]
        .members()
        .filter_map(|(key, value)| match key.as_str() {
            "kubernetes.io/role" => Some(value.text()),
            key => key.strip_prefix("node-role.kubernetes.io/"),
        })
        .filter(|role| !role.is_empty())
        .collect();
    if roles.is_empty() { "<none>".to_owned() } else { Vec::from_iter(roles).join(",") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn allocatable_and_both_cidr_fields_are_filled_in() {
        let node = json!({"spec": {"podCIDRs": ["10.1.0.0/24"]}, "status": {"capacity": {"cpu": "100u"}}});
        let node = Trial::create(kind(), node);
        assert_eq!(node.object["spec"]["podCIDR"], "10.1.0.0/24");
        assert_eq!(node.object["status"]["allocatable"], json!({"cpu": "1m"}));
        assert_eq!(
            node.update(|node| node.at("spec").set("podCIDR", "10.2.0.0/24")).blamed,
            ["spec.podCIDRs Forbidden"]
        );
    }

    #[test]
    fn taints_need_an_effect_and_may_not_repeat() {
        let taint = json!({"key": "a", "effect": "NoExecute"});
        let node = Trial::create(kind(), json!({"spec": {"taints": [taint, taint, {"key": "b"}]}}));
        assert_eq!(node.blamed, ["metadata.taints[1] Duplicate", "metadata.taints[2].effect Required"]);
    }

    #[test]
    fn the_table_shows_roles_and_cordons() {
        let labels = json!({"node-role.kubernetes.io/control-plane": "", "kubernetes.io/role": "edge"});
        let node = Trial::create(kind(), json!({"metadata": {"labels": labels}, "spec": {"unschedulable": true}}));
        assert_eq!(node.cell("Roles"), "control-plane,edge");
        assert_eq!(node.cell("Status"), "Unknown,SchedulingDisabled");
    }
}
