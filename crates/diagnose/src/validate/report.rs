//! The outcome of validation, and its form as kOps' JSON or YAML.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::Failure;
use crate::{
    Gap, Kind,
    views::{GroupSpec, Node},
};

/// Displays as kOps' tables, and serialises as its JSON, with `unchecked` added when there are gaps.
#[derive(Debug)]
pub struct Report {
    pub cluster: String,
    pub(super) groups: BTreeMap<String, GroupSpec>,
    pub nodes: Vec<NodeSummary>,
    pub failures: Vec<Failure>,
    pub gaps: Vec<Gap>,
}

impl Report {
    /// The kinds that validation reads. Owners come first, so that a list is never older than what is expected of it.
    pub const KINDS: &[Kind] = &[Kind::InstanceGroup, Kind::Instance, Kind::Node, Kind::Pod];

    /// Any cluster may lack coracle's own kinds, but none is called healthy with its nodes or pods unseen.
    pub fn is_healthy(&self) -> bool {
        self.failures.is_empty() && !self.gaps.iter().any(|gap| matches!(gap.kind, Kind::Node | Kind::Pod))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeSummary {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    pub role: NodeRole,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    /// The status of the Ready condition.
    pub status: String,
}

impl NodeSummary {
    pub(super) fn of(node: &Node) -> Self {
        let label = |key| node.metadata.label(key).map(str::to_owned);
        Self {
            name: node.metadata.name.clone(),
            zone: label("topology.kubernetes.io/zone"),
            role: NodeRole::of(node),
            hostname: label("kubernetes.io/hostname"),
            status: node.status.condition("Ready").unwrap_or("Unknown").to_owned(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NodeRole {
    ControlPlane,
    Node,
}

impl NodeRole {
    pub(super) fn of(node: &Node) -> Self {
        match node.metadata.label("node-role.kubernetes.io/control-plane") {
            Some(_) => Self::ControlPlane,
            None => Self::Node,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ControlPlane => "control-plane",
            Self::Node => "node",
        }
    }
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failures: Vec<FailureEntry>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    nodes: &'a [NodeSummary],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unchecked: Vec<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FailureEntry {
    r#type: &'static str,
    name: String,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    instance_group: Option<Value>,
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let group = |name: &String| json!({"metadata": {"name": name}, "spec": self.groups.get(name)});
        let failure = |failure: &Failure| FailureEntry {
            r#type: failure.kind(),
            name: failure.qualified_name(),
            message: failure.to_string(),
            instance_group: failure.group.as_ref().map(group),
        };
        let gap = |gap: &Gap| json!({"kind": format!("{:?}", gap.kind), "message": gap.to_string()});
        let (failures, unchecked) = (self.failures.iter().map(failure).collect(), self.gaps.iter().map(gap).collect());
        Document { failures, nodes: &self.nodes, unchecked }.serialize(serializer)
    }
}
