//! Where a scenario is played: a fresh cluster in virtual time, or a live one.

mod live;
mod simulated;

use std::time::Duration;

use coracle_api::Result;
pub use coracle_api::kind::Subresource;
use coracle_cluster::faults::Connection;
use coracle_diagnose::Snapshot;
use coracle_model::time::Timestamp;
use coracle_model::{Object, World};
use coracle_store::Change;
pub use live::{Live, Remote};
use serde_json::{Value, json};
pub use simulated::Simulated;

use crate::claim::{Need, Samples};
use crate::record::Record;
use crate::site::Kind;

/// What a stage sends for each write, in order.
pub struct Heard {
    pub at: Timestamp,
    pub change: Change,
    /// A live cluster had it before the scenario began.
    pub is_old: bool,
}

pub struct Patch {
    pub style: Style,
    pub body: Value,
    pub subresource: Option<Subresource>,
}

#[derive(Clone, Copy)]
pub enum Style {
    Strategic,
    Merge,
    Json,
}

impl Patch {
    pub fn merge(body: Value) -> Self {
        Self { style: Style::Merge, body, subresource: None }
    }

    pub fn cordon(is_cordoned: bool) -> Self {
        Self::merge(json!({"spec": {"unschedulable": is_cordoned.then_some(true)}}))
    }
}

pub trait Stage {
    /// The least time between two snapshots, or two readings of the metrics.
    const READING_GAP: Duration;

    fn world(&self) -> &World;

    fn faults(&self) -> &impl Connection;

    /// Returns when all that is due has been heard: in virtual time all that happens at this instant, and on a live
    /// cluster the scenario's own writes.
    async fn settle(&self);

    /// May be dropped half-way.
    async fn pass(&self, duration: Duration);

    /// From now on the objects of `kind` are heard of.
    async fn follow(&self, kind: &Kind) -> Result<()>;

    /// Returns the API's warnings.
    async fn apply(&self, kind: &Kind, object: Value) -> Result<Vec<String>>;

    /// Returns the API's warnings.
    async fn patch(&self, kind: &Kind, object: &Object, patch: &Patch) -> Result<Vec<String>>;

    async fn delete(&self, kind: &Kind, object: &Object, grace_seconds: Option<i64>) -> Result<()>;

    async fn evict(&self, pod: &Object) -> Result<()>;

    async fn metrics(&self) -> Result<Samples>;

    async fn snapshot(&self, need: Need, record: &Record) -> Result<Snapshot>;
}
