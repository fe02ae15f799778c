//! Snapshots of clusters, and the checks made on them.
//!
//! Reading and judging are apart: [`LiveCluster`] and [`read_dumps`] take a [`Snapshot`], and [`validate()`] is a pure
//! function of one.

mod dump;
mod groups;
mod intake;
mod kind;
mod kops;
mod live;
mod snapshot;
mod validate;
mod why;

pub use dump::{DumpError, read_dumps};
pub use groups::{Group, KOPS_LABEL, MACHINE_TYPE_LABEL, Member, Origin, is_control_plane, is_passing, zone_of};
pub use intake::parallel;
pub use kind::Kind;
pub use kops::{KopsCluster, KopsError, Manifest as KopsGroup};
pub use live::{LiveCluster, LiveError, Wanted};
pub use snapshot::{Coverage, Gap, GapCause, Snapshot};
pub use validate::{Failure, NodeRole, NodeSummary, PodFault, Problem, Report, validate};
pub use why::{Explanation, Finding, Fix, Inquiry, NoSuchObject, Subject, Symptom};
