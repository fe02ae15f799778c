//! kOps' InstanceGroup.

use coracle_model::fleet::{Machine, Role};
use coracle_model::{Labels, Text};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Group, KOPS_LABEL};

#[derive(Default, Deserialize)]
pub struct Manifest {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
struct Metadata {
    name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    manager: Text,
    role: Text,
    machine_type: Text,
    min_size: Option<usize>,
    max_size: Option<usize>,
    autoscale: Option<bool>,
    subnets: Vec<Text>,
    zones: Vec<Text>,
    node_labels: Labels,
    taints: Vec<Text>,
}

impl Manifest {
    pub fn of(manifest: &Value) -> serde_json::Result<Self> {
        Self::deserialize(manifest)
    }

    /// Karpenter launches machines one by one.
    pub fn has_scaling_group(&self) -> bool {
        self.spec.manager != "Karpenter"
    }

    pub fn to_group(&self) -> Group {
        let Self { metadata: Metadata { name }, spec } = self;
        let role = if spec.role.is_empty() { "Node".into() } else { spec.role.clone() };
        let min = spec.min_size.unwrap_or(if role == "Node" { 2 } else { 1 });
        let labels = spec.node_labels.iter().map(|(key, value)| (key.as_str(), value)).chain([(KOPS_LABEL, name)]);
        let machine = json!({
            "role": if matches!(role.as_str(), "Master" | "ControlPlane") { Role::ControlPlane } else { Role::Node },
            "machineType": spec.machine_type,
            "nodeLabels": Labels::from_iter(labels.map(|(key, value)| (key, value.clone()))),
            "taints": spec.taints,
        });
        Group {
            name: name.clone(),
            role,
            machine: Machine::deserialize(machine).unwrap_or_default(),
            bounds: Some((min, spec.max_size.unwrap_or(min))),
            zones: if spec.zones.is_empty() { &spec.subnets } else { &spec.zones }.clone(),
            opts_out: spec.autoscale == Some(false),
            ..Group::default()
        }
    }

    /// Every version of kOps stores the role `Master`, which current ones print as `ControlPlane`.
    pub fn to_stored_group(&self) -> Group {
        let group = self.to_group();
        if group.role == "Master" { Group { role: "ControlPlane".into(), ..group } } else { group }
    }
}
