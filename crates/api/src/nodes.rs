//! What only a node knows of its pods: their logs, their processes and what they use.

pub mod metrics;
mod sessions;

use std::sync::{Arc, Weak};
use std::time::Duration;

use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use coracle_model::views::PodState;
use coracle_model::{Key, Object, Quantity, Resource, Text};
use futures_util::stream::BoxStream;
pub use sessions::{Entry, Pending, Ports, Reader, Session, TerminalSize, Writer};

use crate::kinds::pod::ALL_CONTAINERS;
use crate::{Api, ApiError, Reason, Result};

/// The way to the node agents. No call may block.
pub trait Nodes: Send + Sync {
    /// Whether an agent answers for this node. The other calls are only about such nodes and their pods.
    fn serves(&self, node: &str) -> bool;

    fn logs(&self, pod: &Object, container: &str, options: &LogOptions) -> Result<Log>;

    /// For `exec` and `attach`. A refusal that needs no waiting comes at once, before the connection is upgraded.
    fn enter(&self, pod: &Object, entry: &Entry) -> Result<Pending<Session>>;

    /// For `portforward`.
    fn ports(&self, pod: &Object) -> Result<Arc<dyn Ports>>;

    /// Nothing unless a container of the pod runs.
    fn pod_usage(&self, pod: &Object) -> Option<Sample<Vec<(Text, Usage)>>>;

    fn node_usage(&self, node: &str) -> Sample<Usage>;
}

pub type Log = BoxStream<'static, Vec<u8>>;

#[derive(Clone, Debug, Default)]
pub struct LogOptions {
    pub follow: bool,
    /// Of the attempt before the present one.
    pub previous: bool,
    pub timestamps: bool,
    pub since: Option<Timestamp>,
    pub tail_lines: Option<usize>,
    pub limit_bytes: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub cpu: Quantity,
    pub memory: Quantity,
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self { cpu: sum.cpu + part.cpu, memory: sum.memory + part.memory })
    }
}

/// What was measured over the `window` that ended `at`.
#[derive(Clone, Debug)]
pub struct Sample<T> {
    pub at: Timestamp,
    pub window: Duration,
    pub usage: T,
}

/// A subresource of a pod that is a stream to or from its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Attach,
    Exec,
    Log,
    PortForward,
}

impl Channel {
    pub const ALL: [Self; 4] = [Self::Attach, Self::Exec, Self::Log, Self::PortForward];

    pub fn name(self) -> &'static str {
        match self {
            Self::Attach => "attach",
            Self::Exec => "exec",
            Self::Log => "log",
            Self::PortForward => "portforward",
        }
    }

    /// As discovery lists it.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Attach => "PodAttachOptions",
            Self::Exec => "PodExecOptions",
            Self::Log => "Pod",
            Self::PortForward => "PodPortForwardOptions",
        }
    }

    pub fn verbs(self) -> &'static [&'static str] {
        if self == Self::Log { &["get"] } else { &["create", "get"] }
    }
}

impl Api {
    /// The agents need the API to start, so they cannot be a part of [`crate::Outside`]. Only the first call counts.
    pub fn attach_nodes(&self, nodes: Weak<dyn Nodes>) {
        self.nodes.get_or_init(|| nodes);
    }

    /// Whether agents run, here or in the leader.
    pub fn has_nodes(&self) -> bool {
        self.outside.leader_runs_nodes || self.nodes().is_some()
    }

    /// Absent in a bare API server, and in one that does not lead.
    pub fn nodes(&self) -> Option<Arc<dyn Nodes>> {
        self.nodes.get()?.upgrade()
    }

    /// Nothing for a pod that has no node yet. `container` may be empty where the pod has only one.
    pub fn logs(&self, pod: &Key, container: &str, options: &LogOptions) -> Result<Option<Log>> {
        let pod = self.cache.object(pod).ok_or_else(|| ApiError::not_found(pod))?;
        let container = choose_container(&pod, container)?;
        self.agent_of(&pod)?.map(|agent| agent.logs(&pod, &container, options)).transpose()
    }

    /// The entry's container may be empty where the pod has only one.
    pub fn enter(&self, pod: &Key, entry: Entry) -> Result<Pending<Session>> {
        let pod = self.cache.object(pod).ok_or_else(|| ApiError::not_found(pod))?;
        let container = choose_container(&pod, &entry.container)?;
        self.agent_of_placed(&pod)?.enter(&pod, &Entry { container, ..entry })
    }

    pub fn ports(&self, pod: &Key) -> Result<Arc<dyn Ports>> {
        let pod = self.cache.object(pod).ok_or_else(|| ApiError::not_found(pod))?;
        self.agent_of_placed(&pod)?.ports(&pod)
    }

    fn agent_of_placed(&self, pod: &Object) -> Result<Arc<dyn Nodes>> {
        let unplaced = || ApiError::bad_request(format_args!("pod {} does not have a host assigned", pod.name()));
        self.agent_of(pod)?.ok_or_else(unplaced)
    }

    fn agent_of(&self, pod: &Object) -> Result<Option<Arc<dyn Nodes>>> {
        let node = &pod.view::<PodState>().node_name;
        if node.is_empty() {
            return Ok(None);
        }
        if self.cache.object(&Resource::NODES.key("", node.clone())).is_none() {
            // Upstream too reports the missing node as a pod.
            return Err(ApiError::not_found(&Resource::PODS.key("", node.clone())));
        }
        let silent = || ApiError::new(Reason::ServiceUnavailable, format_args!("no agent answers on node {node:?}"));
        self.nodes().filter(|nodes| nodes.serves(node)).ok_or_else(silent).map(Some)
    }
}

fn choose_container(pod: &Object, asked: &str) -> Result<Text> {
    let (spec, pod) = (pod.to_value().remove("spec"), pod.name());
    let names = Vec::from_iter(ALL_CONTAINERS.iter().flat_map(|list| spec[list].items()).map(|it| it["name"].text()));
    match (asked, spec["containers"].items()) {
        ("", [only]) => Ok(only["name"].text().into()),
        ("", _) => Err(ApiError::bad_request(format_args!(
            "a container name must be specified for pod {pod}, choose one of: [{}]",
            names.join(" ")
        ))),
        _ if names.contains(&asked) => Ok(asked.into()),
        _ => Err(ApiError::bad_request(format_args!("container {asked} is not valid for pod {pod}"))),
    }
}
