//! Snapshots of clusters, and the checks made on them.
//!
//! Reading and judging are apart: [`LiveCluster`] takes a [`Snapshot`], and [`validate()`] is a pure function of one.

mod live;
mod snapshot;
mod validate;
mod views;

pub use live::{LiveCluster, LiveError};
pub use snapshot::{Gap, GapCause, Kind, Snapshot};
pub use validate::{Failure, NodeRole, NodeSummary, PodFault, Problem, Report, validate};
