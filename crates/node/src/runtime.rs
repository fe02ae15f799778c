//! What the agent asks of whatever runs its containers.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::Result;
use coracle_api::nodes::{Entry, Log, LogOptions, Pending, Ports, Session, Usage};
use coracle_model::faults::StagedCheck;
use coracle_model::time::Timestamp;
use coracle_model::{Object, Text};
use coracle_reconcile::Queue;

pub use crate::pod::{Container, ContainerKind, Exit, Requirements, Workload};

/// The agent decides what should run, and the runtime makes it so.
///
/// No call may block, and each is repeated at will. Slow work, such as a pull, goes on in the background while the
/// call reports the present state; the runtime has it made again through [`Task::pods`] or [`Effects::wake_at`].
pub trait Runtime: Send + Sync + 'static {
    fn identity(&self) -> &Identity;

    /// Sees to the image, as its pull policy says. It comes before each attempt; the agent backs off from a failure.
    fn pull(&self, task: &Task, effects: &mut Effects) -> Pull;

    /// Starts this attempt, unless it has been started before, gives it its resources, and reports on it.
    fn run(&self, task: &Task, effects: &mut Effects) -> Report;

    /// Asks this attempt to end, and kills it when its grace is over.
    fn stop(&self, task: &Task, grace: Grace, effects: &mut Effects) -> Option<Exit>;

    /// Of an attempt that runs or has ended.
    fn logs(&self, task: &Task, options: &LogOptions) -> Result<Log>;

    /// See [`coracle_api::nodes::Nodes::enter`].
    fn enter(&self, pod: &Object, entry: &Entry) -> Result<Pending<Session>>;

    fn ports(&self, pod: &Object) -> Result<Arc<dyn Ports>>;

    /// Of an attempt that runs, over the last [`Identity::usage_window`].
    fn usage(&self, task: &Task) -> Option<Usage>;

    /// The latest outcome of one of the problem detector's custom plugins.
    ///
    /// An API object names the program, so it may run inside the node alone, and never on the host.
    fn check(&self, check: &Check) -> Verdict;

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
    pub usage_window: Duration,
}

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
    /// Adding a pod's key has the agent ask about its containers again.
    pub pods: &'a Queue,
}

/// A program that says whether a node has a problem.
pub struct Check<'a> {
    pub node: &'a str,
    pub path: &'a str,
    pub args: &'a [Text],
    pub interval: Duration,
    pub timeout: Duration,
    /// What a fault says that it gives.
    pub staged: Option<&'a StagedCheck>,
}

#[derive(Default)]
pub struct Verdict {
    /// 0 for well, 1 for a problem, and any other where that is unknown.
    pub exit_code: i32,
    pub output: Text,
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
        let field_path = format!("spec.{}{{{}}}", task.kind.list(), task.container.name);
        self.events.push(Event { field_path, severity, reason, message });
    }

    pub(crate) fn about_pod(&mut self, severity: &'static str, reason: &'static str, message: impl Into<String>) {
        self.events.push(Event { field_path: String::new(), severity, reason, message: message.into() });
    }

    /// Has the agent look at the pod again, no later than this.
    pub fn wake_at(&mut self, time: Timestamp) {
        self.next_look = Some(self.next_look.map_or(time, |other| other.min(time)));
    }
}
