//! Snapshots of clusters, and the checks made on them.
//!
//! Reading and judging are apart: [`LiveCluster`] takes a [`Snapshot`], and [`validate()`] is a pure function of one.

mod groups;
mod kind;
mod live;
mod snapshot;
mod validate;

pub use groups::{Group, KOPS_LABEL, MACHINE_TYPE_LABEL, Member, Origin, is_control_plane};
pub use kind::Kind;
pub use live::{LiveCluster, LiveError, Wanted};
pub use snapshot::{Coverage, Gap, GapCause, Snapshot};
pub use validate::{Failure, NodeRole, NodeSummary, PodFault, Problem, Report, validate};
