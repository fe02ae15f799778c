//! A write as it is asked for, and as it is told to others.

use std::sync::Arc;

use coracle_model::{Object, Revision};

pub enum Write {
    Create(Object),
    Update {
        object: Object,
        expected: Revision,
    },
    /// `last` is what watchers are shown.
    Delete {
        last: Object,
        expected: Revision,
    },
}

#[derive(Clone, Debug)]
pub struct Change {
    /// The new state or, for a deletion, the last one. Its revision is that of the change.
    pub object: Arc<Object>,
    /// Absent for a creation.
    pub previous: Option<Arc<Object>>,
    pub deleted: bool,
}

impl Change {
    pub fn creation(object: Arc<Object>) -> Self {
        Self { object, previous: None, deleted: false }
    }

    /// The object, unless it is gone.
    pub fn current(&self) -> Option<&Arc<Object>> {
        (!self.deleted).then_some(&self.object)
    }

    /// The state before, if any, and the state after, if any.
    pub fn states(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.previous.iter().chain(self.current())
    }
}
