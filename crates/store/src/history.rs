//! The recent changes to one resource, which serve its watches and its paged lists.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use coracle_model::Revision;
use coracle_model::time::{self, Timestamp};
use tokio::sync::Notify;

use crate::{Change, RevisionError};

/// A change goes when it is this old, unless it is among the last few...
pub const MAX_AGE: Duration = Duration::from_secs(5 * 60);
pub const KEPT_AT_ANY_AGE: usize = 256;
/// ...or when the later ones take this much.
pub const MAX_BYTES: usize = 64 << 20;
/// Roughly, an object's header and views.
const OVERHEAD_BYTES: usize = 1024;

pub struct History {
    changes: VecDeque<(Timestamp, Change)>,
    bytes: usize,
    /// Every change after this revision is here.
    complete_after: Revision,
    pub grown: Arc<Notify>,
}

impl History {
    pub fn starting_after(revision: Revision) -> Self {
        Self { changes: VecDeque::new(), bytes: 0, complete_after: revision, grown: Arc::default() }
    }

    pub fn push(&mut self, now: Timestamp, change: Change) {
        self.bytes += weight(&change);
        self.changes.push_back((now, change));
    }

    pub fn compact(&mut self, now: Timestamp) {
        while let Some((at, oldest)) = self.changes.front() {
            let expired = self.changes.len() > KEPT_AT_ANY_AGE && time::between(*at, now) > MAX_AGE;
            if !expired && self.bytes <= MAX_BYTES {
                break;
            }
            self.bytes -= weight(oldest);
            self.complete_after = oldest.object.revision;
            self.changes.pop_front();
        }
    }

    pub fn since(&self, revision: Revision) -> Result<impl Iterator<Item = &Change> + use<'_>, RevisionError> {
        if revision < self.complete_after {
            return Err(RevisionError::Compacted { asked: revision, oldest: self.complete_after });
        }
        let first = self.changes.partition_point(|(_, change)| change.object.revision <= revision);
        Ok(self.changes.range(first..).map(|(_, change)| change))
    }
}

fn weight(change: &Change) -> usize {
    change.object.size() + OVERHEAD_BYTES
}
