//! How a step says which objects it means.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Several;

#[derive(Default, Deserialize, JsonSchema)]
pub struct Choice {
    /// A name, or several with commas. A * at the end of one stands for anything.
    pub name: Option<String>,
    /// The default is "default", and * means all.
    pub namespace: Option<String>,
    /// Labels, as for kubectl: app=web,tier!=cache.
    pub selector: Option<String>,
    /// Nodes or instances of this instance group.
    pub group: Option<String>,
    /// Nodes in this zone.
    pub zone: Option<String>,
    /// Pods on this node.
    pub node: Option<String>,
    /// Whether its condition Ready is True, and it is not being deleted.
    pub ready: Option<bool>,
    /// The status of conditions, by their type.
    pub conditions: Option<BTreeMap<String, ConditionStatus>>,
    /// A part of the object. Each item of a list must match some item of the object's, and null means absent.
    #[serde(rename = "match")]
    pub partial: Option<Map<String, Value>>,
    /// A CEL expression on each "object". In assert and invariant, it may instead be on the list "objects".
    pub cel: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ConditionStatus {
    Known(bool),
    Spelt(Status),
}

#[derive(Deserialize, JsonSchema)]
pub enum Status {
    True,
    False,
    Unknown,
}

impl ConditionStatus {
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Known(true) | Self::Spelt(Status::True) => "True",
            Self::Known(false) | Self::Spelt(Status::False) => "False",
            Self::Spelt(Status::Unknown) => "Unknown",
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Objects {
    /// Any word that kubectl takes: Deployment, pods, ig.
    pub kind: String,
    #[serde(flatten)]
    pub choice: Choice,
}

#[derive(Deserialize, JsonSchema)]
pub struct Targets {
    #[serde(flatten)]
    pub objects: Objects,
    /// Take this many of them, by chance.
    #[schemars(range(min = 1))]
    pub limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Nodes {
    /// Names, or * for every node.
    Named(Several<String>),
    Chosen(Box<NodeChoice>),
}

#[derive(Deserialize, JsonSchema)]
pub struct NodeChoice {
    #[serde(flatten)]
    pub choice: Choice,
    /// The nodes of these pods.
    pub hosting: Option<Choice>,
    /// Take this many of them, by chance.
    #[schemars(range(min = 1))]
    pub limit: Option<usize>,
}
