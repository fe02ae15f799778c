//! What the agent and a runtime say to each other about a container.

use std::net::Ipv4Addr;

use coracle_model::time::Timestamp;
use coracle_model::{Object, Text};
use serde::{Deserialize, Serialize};

use crate::pod::{Container, ContainerKind, Exit, Requirements, Workload};

/// One attempt to run one container. The pod's UID, the container's name and `attempt` identify it.
pub struct Task<'a> {
    pub object: &'a Object,
    pub pod: &'a Workload,
    pub pod_ip: Option<Ipv4Addr>,
    pub container: &'a Container,
    pub kind: ContainerKind,
    /// What the node has granted, which is not what the spec asks while a resize is pending.
    pub resources: &'a Requirements,
    /// How many came before it.
    pub attempt: i32,
    /// As last reported, perhaps by an earlier process.
    pub running_since: Option<Timestamp>,
    /// Whether the last report was [`Progress::Unready`].
    pub was_unready: bool,
    pub now: Timestamp,
}

impl Task<'_> {
    /// How an event names the container.
    pub fn field_path(&self) -> String {
        format!("spec.{}{{{}}}", self.kind.list(), self.container.name)
    }
}

pub enum Pull {
    Present,
    UnderWay,
    /// It is absent, and its policy is `Never`.
    Forbidden,
    Failed(Text),
}

pub enum Report {
    /// It has not started, for a reason such as `ContainerCreating` or `CreateContainerError`.
    Waiting {
        reason: Text,
        message: Text,
    },
    Launched(Box<Launched>),
}

impl Report {
    pub const CREATING: &str = "ContainerCreating";

    pub fn creating() -> Self {
        Self::Waiting { reason: Self::CREATING.into(), message: Text::default() }
    }
}

pub struct Launched {
    pub id: Text,
    /// In full. The spec may have come to name another while the container was being started.
    pub image: Text,
    pub image_id: Text,
    pub since: Timestamp,
    pub user: Option<User>,
    pub progress: Progress,
    pub resizing: Resizing,
}

/// Whom a container's process runs as.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub supplemental_groups: Vec<u32>,
}

/// Whether a container has the resources that it has been granted.
#[derive(Clone, Default, PartialEq)]
pub enum Resizing {
    #[default]
    Done,
    UnderWay,
    Failed(Text),
}

pub enum Progress {
    /// Its startup probe has not passed yet.
    Starting,
    Unready,
    Ready,
    Exited(Exit),
    /// It was stopped for failing a probe, so its exit code does not decide whether it is restarted.
    Unhealthy(Exit),
}

/// From the first request to stop until the kill.
#[derive(Clone, Copy)]
pub struct Grace {
    pub since: Timestamp,
    pub deadline: Timestamp,
}

/// What is to happen once the pod's status is written.
#[derive(Default)]
pub struct Effects {
    pub(crate) events: Vec<Event>,
    pub(crate) next_look: Option<Timestamp>,
}

pub(crate) struct Event {
    pub field_path: String,
    pub severity: &'static str,
    pub reason: &'static str,
    pub message: String,
}

impl Effects {
    pub fn normal(&mut self, task: &Task, reason: &'static str, message: impl Into<String>) {
        self.record(task, "Normal", reason, message.into());
    }

    pub fn warning(&mut self, task: &Task, reason: &'static str, message: impl Into<String>) {
        self.record(task, "Warning", reason, message.into());
    }

    fn record(&mut self, task: &Task, severity: &'static str, reason: &'static str, message: String) {
        self.events.push(Event { field_path: task.field_path(), severity, reason, message });
    }

    pub(crate) fn about_pod(&mut self, severity: &'static str, reason: &'static str, message: impl Into<String>) {
        self.events.push(Event { field_path: String::new(), severity, reason, message: message.into() });
    }

    /// Has the agent look at the pod again, no later than this.
    pub fn wake_at(&mut self, time: Timestamp) {
        self.next_look = Some(self.next_look.map_or(time, |other| other.min(time)));
    }
}
