//! A snapshot's latest changes, with which counts made from it earlier catch up.

use std::collections::VecDeque;

use super::Slot;
use crate::SharedTemplate;

/// Counting afresh is quicker than replaying more than this.
const LENGTH: usize = 1024;

#[derive(Clone)]
pub enum Change {
    NodeAdded(Slot),
    Nominees(Slot),
    /// A negative count takes pods away.
    Pods {
        template: SharedTemplate,
        slot: Slot,
        count: i64,
    },
}

#[derive(Clone, Default)]
pub struct Journal {
    changes: VecDeque<Change>,
    version: u64,
}

impl Journal {
    /// Rises with every change.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn record(&mut self, change: Change) {
        if self.changes.len() == LENGTH {
            self.changes.pop_front();
        }
        self.changes.push_back(change);
        self.version += 1;
    }

    /// Notes a change that cannot be replayed.
    pub fn break_off(&mut self) {
        self.changes.clear();
        self.version += 1;
    }

    /// Nothing where the journal does not reach back that far.
    pub fn since(&self, version: u64) -> Option<impl Iterator<Item = &Change>> {
        let missed = usize::try_from(self.version - version).ok()?;
        Some(self.changes.range(self.changes.len().checked_sub(missed)?..))
    }
}
