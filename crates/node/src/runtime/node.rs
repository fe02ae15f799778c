//! What the agent and a runtime say to each other about a node.

use std::net::Ipv4Addr;
use std::time::Duration;

use coracle_model::Text;
use coracle_model::faults::StagedCheck;
use coracle_reconcile::{Queue, Recorder};
use serde::{Deserialize, Serialize};

use crate::disks::StorageTimes;
use crate::network::AddressPlan;

/// What a Node says about its runtime.
pub struct Identity {
    pub os_image: Text,
    pub kernel_version: Text,
    /// Without it, a node has that of its machine type.
    pub architecture: Option<&'static str>,
    /// Such as `containerd://2.1.4`.
    pub version: Text,
    pub node_labels: Vec<(Text, Text)>,
    pub addresses: AddressPlan,
    pub usage_window: Duration,
}

/// A node that joins, and the ways back to the agent.
pub struct Joining {
    pub name: Text,
    pub address: Ipv4Addr,
    /// The first address of its pods' /24.
    pub pod_range: Ipv4Addr,
    /// For what happens in the background.
    pub events: Recorder,
    /// Adding a pod's key has the agent ask about it again.
    pub pods: Queue,
    /// Adding the node's name has the problem detector ask for its lines and its checks again.
    pub problems: Queue<Text>,
    pub storage_times: StorageTimes,
}

/// As a Node's status lists it.
#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeImage {
    pub names: Vec<String>,
    pub size_bytes: u64,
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
