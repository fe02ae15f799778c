//! An InstanceGroup, with what kOps gives its nodes.

use std::collections::BTreeSet;

use coracle_diagnose::{Group, KOPS_LABEL, KopsGroup};
use coracle_model::json::Json;
use coracle_model::names;
use serde_json::{Value, json};

use super::{Draft, ManifestError, sizes};

/// What [`KopsGroup`] reads.
const BASICS: [&str; 10] =
    ["autoscale", "machineType", "manager", "maxSize", "minSize", "nodeLabels", "role", "subnets", "taints", "zones"];
const KUBELET: [&str; 3] = ["maxPods", "nodeLabels", "taints"];
const PACE: [&str; 2] = ["maxSurge", "maxUnavailable"];
const API_SERVER_ROLE: &str = "node-role.kubernetes.io/api-server";
const MAX_NAME_LENGTH: usize = 57;
const MAX_PODS: i64 = 250;
/// Karpenter has no bound on the number of machines.
const KARPENTER_SIZE: usize = 100;

/// What a Cluster says of all its groups.
#[derive(Default)]
pub struct Shared {
    subnets: Value,
    kubelet: Value,
    control_plane_kubelet: Value,
    pace: Value,
}

impl Shared {
    pub fn take(cluster: &mut Draft) -> Self {
        Self {
            subnets: cluster.theirs.remove("subnets"),
            kubelet: take_some(cluster, "kubelet", &KUBELET),
            control_plane_kubelet: take_some(cluster, "masterKubelet", &KUBELET),
            pace: take_some(cluster, "rollingUpdate", &PACE),
        }
    }
}

fn take_some(draft: &mut Draft, field: &str, parts: &[&str]) -> Value {
    parts.iter().map(|&part| (part, draft.take(field, part))).collect()
}

pub fn translate(draft: &mut Draft, cluster: Option<&Shared>) -> Result<(), ManifestError> {
    let (group, is_karpenters) = basics(draft).map(|it| (it.to_group(), !it.has_scaling_group()))?;
    let (mut min, mut max) = group.bounds.unwrap_or_default();
    if is_karpenters {
        let stated = |bound: &str| !draft.theirs[bound].is_null();
        (min, max) =
            (if stated("minSize") { min } else { 0 }, if stated("maxSize") { max } else { KARPENTER_SIZE.max(min) });
        draft.remark(format_args!("the autoscaler stands in for Karpenter, with {min} to {max} nodes"));
    }
    let role = match group.role.as_str() {
        "Master" => "ControlPlane",
        "APIServer" => "Node",
        other => other,
    };
    draft.ours = json!({"role": role, "minSize": min, "maxSize": max, "nodeLabels": group.machine.node_labels});
    draft.ours.set("autoscale", (group.opts_out || group.role != "Node").then_some(false));
    let zones = zones(draft, cluster)?;
    if zones.is_empty() && cluster.is_some_and(|it| !it.subnets.is_zero()) {
        draft.remark("none of its subnets has a zone, so it gets the default one");
    }
    draft.ours.set("zones", (!zones.is_empty()).then(|| json!(zones)));

    let nothing = Shared::default();
    let cluster = cluster.unwrap_or(&nothing);
    kubelet(draft, &group, if role == "ControlPlane" { &cluster.control_plane_kubelet } else { &cluster.kubelet });
    pace(draft, &cluster.pace);
    sizes::translate(draft);
    shorten_name(draft);
    BASICS.iter().for_each(|field| drop(draft.theirs.remove(field)));
    Ok(())
}

/// Each field is tried alone first, so that a fault has its line.
fn basics(draft: &Draft) -> Result<KopsGroup, ManifestError> {
    let read = |field: &str, spec: Value| {
        let group = KopsGroup::of(&json!({"metadata": {"name": draft.name}, "spec": spec}));
        group.map_err(|error| draft.manifest.faults([(field, error)]))
    };
    for (field, value) in draft.theirs.members().filter(|(field, _)| BASICS.contains(&field.as_str())) {
        read(&format!("spec.{field}"), json!({field: value}))?;
    }
    read("spec", draft.theirs.clone())
}

/// Without a Cluster, a subnet is taken to be named after its zone, as `kops create cluster` names them.
fn zones(draft: &Draft, cluster: Option<&Shared>) -> Result<BTreeSet<String>, ManifestError> {
    let listed = |field: &str| draft.theirs[field].items().iter().map(Json::text);
    let mut zones = Vec::from_iter(listed("zones"));
    match cluster.map(|cluster| cluster.subnets.items()) {
        _ if !zones.is_empty() => {}
        None => {
            zones.extend(listed("subnets").map(|it| it.trim_start_matches("utility-").trim_start_matches("dualstack-")))
        }
        Some(subnets) if draft.theirs["subnets"].is_zero() => {
            zones.extend(
                subnets.iter().filter(|subnet| subnet["type"] != "Utility").map(|subnet| subnet["zone"].text()),
            );
        }
        Some(subnets) => {
            for (index, name) in listed("subnets").enumerate() {
                let fault = (format!("spec.subnets[{index}]"), format!("the Cluster has no subnet {name:?}"));
                let subnet = subnets.iter().find(|subnet| subnet["name"] == name);
                zones.push(subnet.ok_or_else(|| draft.manifest.faults([(fault.0.as_str(), fault.1)]))?["zone"].text());
            }
        }
    }
    Ok(zones.into_iter().filter(|zone| !zone.is_empty()).map(str::to_owned).collect())
}

fn kubelet(draft: &mut Draft, group: &Group, inherited: &Value) {
    let own = take_some(draft, "kubelet", &KUBELET);
    let mut taints = draft.theirs["taints"].items().to_vec();
    let labels = draft.ours.at("nodeLabels");
    for layer in [&own, inherited] {
        layer["nodeLabels"].members().for_each(|(key, value)| labels.set_absent(key, value.clone()));
        let new = Vec::from_iter(layer["taints"].items().iter().filter(|taint| !taints.contains(taint)).cloned());
        taints.extend(new);
    }
    if group.role == "APIServer" {
        labels.set(API_SERVER_ROLE, "");
        taints.push(format!("{API_SERVER_ROLE}:NoSchedule").into());
    }
    draft.ours.set("taints", (!taints.is_empty()).then_some(taints));
    match [&own, inherited].into_iter().map(|layer| &layer["maxPods"]).find(|pods| !pods.is_null()) {
        Some(pods) if pods.int() > MAX_PODS => {
            draft.ours.at("resources").set("pods", MAX_PODS);
            draft.remark(format_args!("its nodes take {MAX_PODS} pods, not {pods}"));
        }
        Some(pods) => draft.ours.at("resources").set("pods", pods.clone()),
        None => {}
    }
}

fn pace(draft: &mut Draft, inherited: &Value) {
    let (own, mut pace) = (take_some(draft, "rollingUpdate", &PACE), Value::Null);
    for layer in [&own, inherited] {
        layer
            .members()
            .filter(|(_, value)| !value.is_null())
            .for_each(|(name, value)| pace.set_absent(name, value.clone()));
    }
    if PACE.iter().all(|name| pace[name] == 0 || pace[name] == "0%") {
        draft.remark("rollingUpdate cannot turn rolls off");
    } else {
        draft.ours.set("rollingUpdate", pace);
    }
}

/// Long names often differ only at their ends, so both ends are kept.
fn shorten_name(draft: &mut Draft) {
    let name = &draft.name;
    if name.len() <= MAX_NAME_LENGTH || !names::dns_subdomain(name).is_empty() {
        return;
    }
    let mut checksum = flate2::Crc::new();
    checksum.update(name.as_bytes());
    let ends = [&name[..24], &name[name.len() - 23..]].map(|end| end.trim_matches(['.', '-']));
    let short = format!("{}-{:08x}-{}", ends[0], checksum.sum(), ends[1]);
    if !names::label_value(name).is_empty() {
        draft.ours.at("nodeLabels").set(KOPS_LABEL, short.as_str());
    }
    draft.remark(format_args!("it is named {short} here, as a name has at most {MAX_NAME_LENGTH} characters"));
    draft.name = short;
}
