//! Where a pod is and how it fares.

use serde::Deserialize;

use super::{Condition, Typed, View};
use crate::time::Timestamp;
use crate::{Resource, Text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "Pending",
            Self::Running => "Running",
            Self::Succeeded => "Succeeded",
            Self::Failed => "Failed",
            Self::Unknown => "Unknown",
        }
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

/// Every revision of every pod has this view, so it is kept small.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Pod")]
pub struct PodState {
    /// Empty until the pod is bound.
    pub node_name: Text,
    pub phase: Phase,
    pub ready: bool,
    /// When the Ready condition last changed.
    pub ready_changed: Option<Timestamp>,
    /// The scheduler has tried, and found no node.
    pub unschedulable: bool,
    /// Of the container that has restarted most.
    pub restarts: i32,
}

impl View for PodState {
    const RESOURCE: Resource = Resource::PODS;
}

impl Typed<PodState> {
    /// Neither finished nor on its way out.
    pub fn is_active(&self) -> bool {
        !self.phase.is_finished() && !self.meta().is_terminating()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Phase,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    restart_count: i32,
}

impl From<Pod> for PodState {
    fn from(Pod { spec, status }: Pod) -> Self {
        let ready = Condition::find(&status.conditions, "Ready");
        let scheduled = Condition::find(&status.conditions, "PodScheduled");
        Self {
            node_name: spec.node_name,
            phase: status.phase,
            ready: ready.is_some_and(Condition::is_true),
            ready_changed: ready.and_then(|condition| condition.last_transition_time),
            unschedulable: scheduled.is_some_and(|it| !it.is_true() && it.reason == "Unschedulable"),
            restarts: status.container_statuses.iter().map(|status| status.restart_count).max().unwrap_or(0),
        }
    }
}
