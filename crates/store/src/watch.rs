//! A place in a resource's history. It buffers nothing, so a slow watcher costs no memory: it falls off the end.

use std::sync::Arc;

use coracle_model::{Resource, Revision};
use tokio::sync::Notify;

use crate::state::Era;
use crate::{Change, RevisionError, Shared};

const MAX_CHANGES_AT_ONCE: usize = 256;

pub struct Watcher {
    shared: Arc<Shared>,
    era: Era,
    resource: Resource,
    seen: Revision,
    grown: Arc<Notify>,
}

impl Watcher {
    pub(crate) fn new(shared: Arc<Shared>, era: Era, resource: Resource, after: Revision) -> Self {
        let grown = shared.state.write().history_mut(resource).grown.clone();
        Self { shared, era, resource, seen: after, grown }
    }

    /// Waits for the next changes. Safe to cancel.
    pub async fn next(&mut self) -> Result<Vec<Change>, RevisionError> {
        let grown = self.grown.clone();
        loop {
            let more = grown.notified();
            let changes = self.ready()?;
            if !changes.is_empty() {
                return Ok(changes);
            }
            more.await;
        }
    }

    /// The next changes, if there are any already.
    pub fn ready(&mut self) -> Result<Vec<Change>, RevisionError> {
        let state = self.shared.state.read();
        if state.era != self.era {
            return Err(RevisionError::Compacted { asked: self.seen, oldest: state.revision });
        }
        let Some(history) = state.history(self.resource) else { return Ok(Vec::new()) };
        let changes: Vec<_> = history.since(self.seen)?.take(MAX_CHANGES_AT_ONCE).cloned().collect();
        self.seen = changes.last().map_or(self.seen.max(state.revision), |last| last.object.revision);
        Ok(changes)
    }

    /// No change up to this revision is still to come.
    pub fn progress(&self) -> Revision {
        self.seen
    }
}
