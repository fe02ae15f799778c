//! What a node offers and how it fares.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Condition, Taint, View};
use crate::{Quantity, Resource, Text};

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeState {
    pub spec: Spec,
    pub status: Status,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
    #[serde(rename = "providerID")]
    pub provider_id: Text,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Status {
    pub allocatable: BTreeMap<Text, Quantity>,
    pub conditions: Vec<Condition>,
}

impl View for NodeState {
    const RESOURCE: Resource = Resource::NODES;
}

impl NodeState {
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        Condition::find(&self.status.conditions, name)
    }

    /// Whether it is one of coracle's that run real containers.
    pub fn is_local(&self) -> bool {
        self.spec.provider_id.split(':').next() == Some(crate::fleet::LOCAL)
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(Condition::is_true)
    }
}
