//! Compact typed readings of stored objects. These are the ones that several components share.

mod disruption_budget;
mod node;
mod pod;
mod taints;

use std::ops::Deref;
use std::sync::Arc;

pub use disruption_budget::{BudgetSpec, BudgetStatus, DisruptionBudget};
pub use node::NodeState;
pub use pod::{Phase, PodState};
use serde::Deserialize;
use serde::de::DeserializeOwned;
pub use taints::{Taint, TaintEffect, Toleration};

use crate::time::Timestamp;
use crate::{Key, Meta, Object, Resource, Text};

/// The fields of a resource that some component needs. Give every field a default.
pub trait View: DeserializeOwned + Default + Send + Sync + 'static {
    const RESOURCE: Resource;
}

/// An object together with a view of it, to which it dereferences.
pub struct Typed<V> {
    pub object: Arc<Object>,
    view: Arc<V>,
}

impl<V: View> Typed<V> {
    pub fn new(object: Arc<Object>) -> Self {
        Self { view: object.view(), object }
    }

    pub fn key(&self) -> &Key {
        &self.object.key
    }

    pub fn name(&self) -> &Text {
        self.object.name()
    }

    pub fn meta(&self) -> &Meta {
        &self.object.meta
    }
}

impl<V> Deref for Typed<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.view
    }
}

impl<V> Clone for Typed<V> {
    fn clone(&self) -> Self {
        Self { object: self.object.clone(), view: self.view.clone() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: Text,
    pub status: Text,
    pub reason: Text,
    pub message: Text,
    pub last_transition_time: Option<Timestamp>,
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    pub fn find<'a>(conditions: &'a [Self], name: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type == name)
    }
}

/// How a Deployment, a DaemonSet or a StatefulSet replaces its pods.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateStrategy {
    pub r#type: Text,
    pub rolling_update: Pace,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pace {
    pub max_surge: Option<IntOrPercent>,
    pub max_unavailable: Option<IntOrPercent>,
}

/// A count, or a percentage of some total.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum IntOrPercent {
    Int(i64),
    Percent(Text),
}

impl IntOrPercent {
    pub fn of_rounded_up(&self, total: i64) -> i64 {
        self.of(total, 99)
    }

    pub fn of_rounded_down(&self, total: i64) -> i64 {
        self.of(total, 0)
    }

    fn of(&self, total: i64, bias: i64) -> i64 {
        match self {
            Self::Int(count) => *count,
            Self::Percent(text) => {
                let percent: i64 = text.trim_end_matches('%').parse().unwrap_or_default();
                total.saturating_mul(percent).saturating_add(bias) / 100
            }
        }
    }
}
