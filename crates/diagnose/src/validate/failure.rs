//! What validation can find, and kOps' words for it.

use std::fmt;
use std::net::IpAddr;

use super::NodeRole;

/// One thing that is wrong with one object. It displays as kOps' message.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// The object's name.
    pub name: String,
    /// The instance group that it counts against.
    pub group: Option<String>,
    pub problem: Problem,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    PlaceholderAddress { address: IpAddr },
    GroupMissing,
    GroupTooSmall { size: usize, target: usize },
    NotJoined,
    NodeNotReady { role: NodeRole },
    ControlPlanePodMissing { component: &'static str },
    CriticalPod { namespace: String, class: &'static str, fault: PodFault },
}

#[derive(Clone, Debug, PartialEq)]
pub enum PodFault {
    Pending,
    UnknownPhase,
    NotReady { containers: Vec<String> },
}

impl Failure {
    pub(super) fn new(name: &str, group: Option<&str>, problem: Problem) -> Self {
        Self { name: name.to_owned(), group: group.map(str::to_owned), problem }
    }

    /// kOps' failure type.
    pub fn kind(&self) -> &'static str {
        match self.problem {
            Problem::PlaceholderAddress { .. } => "dns",
            Problem::GroupMissing | Problem::GroupTooSmall { .. } => "InstanceGroup",
            Problem::NotJoined => "Machine",
            Problem::NodeNotReady { .. } | Problem::ControlPlanePodMissing { .. } => "Node",
            Problem::CriticalPod { .. } => "Pod",
        }
    }

    /// The object's name, after its namespace if it has one.
    pub fn qualified_name(&self) -> String {
        match &self.problem {
            Problem::CriticalPod { namespace, .. } => format!("{namespace}/{}", self.name),
            _ => self.name.clone(),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match &self.problem {
            Problem::PlaceholderAddress { address } => write!(
                f,
                "the API's name still resolves to the placeholder {address}: no control-plane node has published its address"
            ),
            Problem::GroupMissing => write!(f, "InstanceGroup {name:?} is missing from the cloud provider"),
            Problem::GroupTooSmall { size, target } => {
                write!(f, "InstanceGroup {name:?} did not have enough nodes {size} vs {target}")
            }
            Problem::NotJoined => write!(f, "machine {name:?} has not yet joined cluster"),
            Problem::NodeNotReady { role } => write!(f, "node {name:?} of role {:?} is not ready", role.as_str()),
            Problem::ControlPlanePodMissing { component } => {
                write!(f, "control-plane node {name:?} is missing {component} pod")
            }
            Problem::CriticalPod { class, fault, .. } => write!(f, "{class} pod {name:?} is {fault}"),
        }
    }
}

impl fmt::Display for PodFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pending => f.write_str("pending"),
            Self::UnknownPhase => f.write_str("unknown phase"),
            Self::NotReady { containers } => write!(f, "not ready ({})", containers.join(",")),
        }
    }
}
