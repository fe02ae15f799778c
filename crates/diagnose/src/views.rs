//! The few fields of each kind that the checks read. Any other field is skipped unparsed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::IgnoredAny};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Object<Spec, Status = IgnoredAny> {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub labels: BTreeMap<String, String>,
    pub deletion_timestamp: Option<IgnoredAny>,
}

impl Metadata {
    pub fn is_leaving(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }
}

pub type Group = Object<GroupSpec>;

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupSpec {
    pub role: String,
    pub machine_type: String,
    pub min_size: u32,
    pub max_size: u32,
    pub replicas: usize,
    pub zones: Vec<String>,
}

pub type Instance = Object<InstanceSpec>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InstanceSpec {
    pub instance_group: String,
    #[serde(rename = "providerID")]
    pub provider_id: String,
}

pub type Node = Object<NodeSpec, NodeStatus>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(rename = "providerID")]
    pub provider_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

impl NodeStatus {
    pub fn condition(&self, name: &str) -> Option<&str> {
        self.conditions.iter().find(|condition| condition.r#type == name).map(|condition| condition.status.as_str())
    }
}

pub type Pod = Object<PodSpec, PodStatus>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: String,
    pub priority_class_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ContainerStatus {
    pub name: String,
    pub ready: bool,
}
