//! The outcome of validation, and its form as kOps' JSON or YAML.

use coracle_model::json::Json;
use coracle_model::{Labels, Resource, Text};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{ExpectedNode, Failure};
use crate::{Finding, Gap, Group, Origin, is_control_plane};

/// Displays as kOps' tables, and serialises as its JSON, with `causes` and `unchecked` added.
#[derive(Debug)]
pub struct Report {
    pub cluster: String,
    pub(super) groups: Vec<Group>,
    pub nodes: Vec<NodeSummary>,
    pub failures: Vec<Failure>,
    /// Empty until [`Self::explain`].
    pub findings: Vec<Finding>,
    pub gaps: Vec<Gap>,
    /// Its nodes, and the pods of some namespace at least, were seen and understood.
    pub(super) is_conclusive: bool,
}

impl Report {
    /// The kinds that validation reads. The first two are coracle's own.
    pub const KINDS: &[Resource] = &[Resource::INSTANCE_GROUPS, Resource::INSTANCES, Resource::NODES, Resource::PODS];

    /// Any cluster may lack coracle's own kinds, but none is called healthy with its nodes or pods unseen.
    pub fn is_healthy(&self) -> bool {
        self.failures.is_empty() && self.is_conclusive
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
    pub(super) fn of(ExpectedNode { node, role, .. }: &ExpectedNode) -> Self {
        let label = |key| node.meta().labels.get(key).map(Text::to_string);
        Self {
            name: node.name().to_string(),
            zone: label(Labels::ZONE),
            role: *role,
            hostname: label(Labels::HOSTNAME),
            status: node.condition("Ready").map_or("Unknown", |ready| &ready.status).to_owned(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NodeRole {
    ControlPlane,
    /// What older versions of kOps call the control plane.
    Master,
    #[serde(rename = "apiserver")]
    ApiServer,
    Node,
}

impl NodeRole {
    pub(super) fn of(labels: &Labels, group: Option<&Group>) -> Self {
        match group.map(|group| group.role.as_str()) {
            Some("Master") => Self::Master,
            Some("APIServer") => Self::ApiServer,
            Some("ControlPlane") => Self::ControlPlane,
            _ if is_control_plane(labels) => Self::ControlPlane,
            _ if labels.contains("node-role.kubernetes.io/api-server") => Self::ApiServer,
            _ => Self::Node,
        }
    }

    pub fn is_control_plane(self) -> bool {
        matches!(self, Self::ControlPlane | Self::Master)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ControlPlane => "control-plane",
            Self::Master => "master",
            Self::ApiServer => "apiserver",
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    causes: Vec<Value>,
}

/// As much of the group's object as is known.
fn manifest(group: &Group) -> Value {
    let mut spec = json!({"role": group.role, "machineType": group.machine.machine_type});
    spec.set("minSize", group.bounds.map(|(min, _)| min));
    spec.set("maxSize", group.bounds.map(|(_, max)| max));
    spec.set("replicas", group.target.filter(|_| group.origin == Origin::Coracle));
    spec.set(if group.origin == Origin::Kops { "subnets" } else { "zones" }, json!(group.zones));
    json!({"metadata": {"name": group.name}, "spec": spec})
}

/// The failure is the symptom, and thousands may share one cause.
fn without_symptoms(Finding { object, reason, field, message, details, fixes, .. }: &Finding) -> Value {
    let mut cause = json!({"object": object, "reason": reason, "message": message, "details": details, "fixes": fixes});
    cause.set("field", Some(field.as_str()).filter(|field| !field.is_empty()));
    cause
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let group = |name: &String| self.groups.iter().find(|group| group.name == name).map(manifest);
        let failure = |failure: &Failure| FailureEntry {
            r#type: failure.kind(),
            name: failure.qualified_name(),
            message: failure.to_string(),
            instance_group: failure.group.as_ref().and_then(group),
            causes: self.causes_of(failure).map(without_symptoms).collect(),
        };
        let gap = |gap: &Gap| json!({"kind": gap.kind, "message": gap.to_string()});
        let (failures, unchecked) = (self.failures.iter().map(failure).collect(), self.gaps.iter().map(gap).collect());
        Document { failures, nodes: &self.nodes, unchecked }.serialize(serializer)
    }
}
