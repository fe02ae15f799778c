//! The steps that break something, and take more than a choice of nodes.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Nodes, Span};

#[derive(Deserialize, JsonSchema)]
pub struct Log {
    pub nodes: Nodes,
    /// The message, with no timestamp.
    pub line: String,
    /// Another log that a monitor reads: its source in the journal, or its path.
    pub to: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Plugin {
    pub nodes: Nodes,
    /// The path in the plugin's rule, or the last part of it.
    pub path: String,
    /// 0 for well, 1 for a problem, any other for unknown.
    pub exit: u8,
    /// What it prints.
    pub output: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupFault {
    pub group: String,
    /// No machine can be launched.
    pub no_capacity: Option<bool>,
    /// Booting machines register no node.
    pub never_register: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct VolumeFault {
    /// The name of a PersistentVolumeClaim. Give this, a volume or a class.
    pub claim: Option<String>,
    /// The claim's.
    pub namespace: Option<String>,
    /// The name of a PersistentVolume.
    pub volume: Option<String>,
    /// The name of a StorageClass.
    pub class: Option<String>,
    pub operation: Operation,
    /// Each attempt takes this long.
    pub delay: Option<Span>,
    /// Each attempt fails with this message.
    pub failure: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Provision,
    Attach,
    Mount,
    Expand,
    Detach,
    Delete,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DriverFault {
    /// The name of a CSIDriver.
    pub driver: String,
    /// It does not register on these nodes: names with commas, or *.
    pub withheld_from: Option<String>,
    /// It registers this long after both it and the node exist.
    pub registration_delay: Option<Span>,
}
