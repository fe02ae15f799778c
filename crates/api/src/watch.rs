//! A watch as its client sees it: an object that starts or stops matching is added or deleted.

use std::sync::Arc;

use coracle_model::{Object, Revision};
use coracle_store::{Change, Scope, Watcher};

use crate::{Api, Request, Result, Selection};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    Added,
    Modified,
    Deleted,
}

pub struct Watch {
    watcher: Watcher,
    scope: Scope,
    selection: Selection,
}

impl Api {
    pub fn watch(&self, request: &Request, selection: Selection, after: Revision) -> Watch {
        let scope = Scope::new(request.kind.resource, request.key.namespace.clone());
        Watch { watcher: self.store.watch(scope.resource, after), scope, selection }
    }
}

impl Watch {
    /// Waits for changes to the resource, and returns those that the client should hear of, if any. Safe to cancel.
    pub async fn next(&mut self) -> Result<Vec<(EventType, Arc<Object>)>> {
        let changes = self.watcher.next().await?;
        Ok(changes.into_iter().filter_map(|change| self.event(change)).collect())
    }

    /// The revision for a bookmark: no event up to it is still to come.
    pub fn progress(&self) -> Revision {
        self.watcher.progress()
    }

    fn event(&self, change: Change) -> Option<(EventType, Arc<Object>)> {
        let selects = |object: &&Arc<Object>| self.scope.contains(&object.key) && self.selection.matches(object);
        match (change.previous.as_ref().filter(selects), change.current().filter(selects)) {
            (None, None) => None,
            (None, Some(_)) => Some((EventType::Added, change.object)),
            (Some(_), Some(_)) => Some((EventType::Modified, change.object)),
            (Some(_), None) if change.deleted => Some((EventType::Deleted, change.object)),
            (Some(previous), None) => {
                let mut last_selected = Object::clone(previous);
                last_selected.revision = change.object.revision;
                Some((EventType::Deleted, Arc::new(last_selected)))
            }
        }
    }
}
