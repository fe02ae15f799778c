//! coracle's own kinds, as components read them.

mod cluster;
mod machine;
mod machine_types;

pub use cluster::{AutoscalerSettings, Cluster, Expander, ScoringStrategy};
pub use machine::{InvalidTaint, Machine, Role, parse_taint};
pub use machine_types::MachineType;
use serde::{Deserialize, Serialize};

use crate::views::View;
use crate::{Resource, Text};

pub const MAX_GROUP_SIZE: i64 = 10_000;
pub const API_VERSION: &str = "coracle.dev/v1alpha1";
/// On Instances and their Nodes.
pub const GROUP_LABEL: &str = "coracle.dev/instance-group";
/// The one provider that there is.
pub const SIMULATED: &str = "simulated";
/// On Nodes whose pods run no process.
pub const SIMULATED_LABEL: &str = "coracle.dev/simulated";

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct InstanceGroup {
    pub spec: GroupSpec,
    pub status: GroupStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupSpec {
    pub min_size: usize,
    pub max_size: usize,
    /// The target size.
    pub replicas: usize,
    pub zones: Vec<Text>,
    #[serde(flatten)]
    pub machine: Machine,
}

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupStatus {
    pub observed_generation: i64,
    /// Instances that are not on their way out.
    pub replicas: i64,
    /// Those of them whose node is Ready.
    pub ready_replicas: i64,
}

impl View for InstanceGroup {
    const RESOURCE: Resource = Resource::INSTANCE_GROUPS;
}

/// One machine of a group. Its Node has the same name.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Instance {
    pub spec: InstanceSpec,
    pub status: InstanceStatus,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InstanceSpec {
    pub instance_group: Text,
    pub zone: Text,
    #[serde(rename = "providerID")]
    pub provider_id: Text,
    /// The group's template as it was at launch.
    pub machine: Machine,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct InstanceStatus {
    pub phase: InstancePhase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum InstancePhase {
    #[default]
    Booting,
    /// Its node has registered.
    Running,
}

impl View for Instance {
    const RESOURCE: Resource = Resource::INSTANCES;
}
