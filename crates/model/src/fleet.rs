//! coracle's own kinds, as components read them.

mod autoscaler;
mod cluster;
mod group;
mod instance;
mod machine;
mod machine_types;

pub use autoscaler::{AutoscalerSettings, Bounds, Expander, parse_share};
pub use cluster::{Cluster, ScoringStrategy};
pub use group::{Backoff, Faults, GroupSpec, GroupStatus, InstanceGroup, RollingUpdate, ScalingHistory};
pub use instance::{Drain, DrainReason, Instance, InstancePhase, InstanceSpec, InstanceStatus, ScaleDownStatus};
pub use machine::{InvalidTaint, Machine, Role, parse_taint};
pub use machine_types::MachineType;

pub const MAX_GROUP_SIZE: i64 = 10_000;
pub const API_VERSION: &str = "coracle.dev/v1alpha1";
/// On Instances and their Nodes.
pub const GROUP_LABEL: &str = "coracle.dev/instance-group";
/// The provider whose nodes run containers on this machine.
pub const LOCAL: &str = "local";
/// The provider whose nodes run no process.
pub const SIMULATED: &str = "simulated";
/// On Nodes whose pods run no process.
pub const SIMULATED_LABEL: &str = "coracle.dev/simulated";
