//! What the agent asks of whatever runs its containers.

use std::net::Ipv4Addr;

use coracle_model::time::Timestamp;
use coracle_model::{Object, Text};
use coracle_reconcile::Queue;

pub use crate::pod::{Container, ContainerKind, Exit, Workload};

/// The agent decides what should run, and the runtime makes it so.
///
/// No call may block, and each is repeated at will. Slow work, such as a pull, goes on in the background while the
/// call reports the present state; the runtime has it made again through [`Task::pods`] or [`Effects::wake_at`].
pub trait Runtime: Send + Sync + 'static {
    fn identity(&self) -> &Identity;

    /// Starts this attempt, unless it has been started before, and reports on it.
    fn run(&self, task: &Task, effects: &mut Effects) -> Report;

    /// Asks this attempt to end, and kills it at `deadline`. `cause` is the message for the `Killing` event.
    fn stop(&self, task: &Task, cause: &str, deadline: Timestamp, effects: &mut Effects) -> Option<Exit>;

    /// The pod has finished or is gone: whatever is left of it may go.
    fn release(&self, _pod: &Object) {}
}

/// What a Node says about its runtime.
pub struct Identity {
    pub os_image: Text,
    pub kernel_version: Text,
    /// Such as `containerd://2.1.4`.
    pub version: Text,
    pub node_labels: Vec<(Text, Text)>,
}

/// One attempt to run one container. The pod's UID, the container's name and `attempt` identify it.
pub struct Task<'a> {
    pub object: &'a Object,
    pub pod: &'a Workload,
    pub pod_ip: Option<Ipv4Addr>,
    pub container: &'a Container,
    pub kind: ContainerKind,
    /// How many came before it.
    pub attempt: i32,
    /// As last reported, perhaps by an earlier process.
    pub running_since: Option<Timestamp>,
    pub now: Timestamp,
    /// Adding a pod's key has the agent ask about its containers again.
    pub pods: &'a Queue,
}

pub enum Report {
    /// It has not started, for a reason such as `ContainerCreating` or `ErrImagePull`.
    Waiting {
        reason: Text,
        message: Text,
    },
    Launched {
        id: Text,
        image_id: Text,
        since: Timestamp,
        progress: Progress,
    },
}

pub enum Progress {
    /// Its startup probe has not passed yet.
    Starting,
    Unready,
    Ready,
    Exited(Exit),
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
        let field_path = format!("spec.{}{{{}}}", task.kind.list(), task.container.name);
        self.events.push(Event { field_path, severity, reason, message });
    }

    /// Has the agent look at the pod again, no later than this.
    pub fn wake_at(&mut self, time: Timestamp) {
        self.next_look = Some(self.next_look.map_or(time, |other| other.min(time)));
    }
}
