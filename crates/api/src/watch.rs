//! A watch as its client sees it: an object that starts or stops matching is added or deleted.

use std::sync::Arc;

use coracle_model::{Object, Revision};
use coracle_store::{Change, Scope, Watcher};

use crate::kind::Kind;
use crate::{Api, Request, Result, Selection};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    Added,
    Modified,
    Deleted,
}

pub struct Watch {
    api: Arc<Api>,
    kind: Arc<Kind>,
    watcher: Watcher,
    scope: Scope,
    selection: Selection,
    /// Kept here while they are converted, so that a cancelled call loses none.
    untold: Vec<Change>,
}

impl Api {
    pub fn watch(self: &Arc<Self>, request: &Request, selection: Selection, after: Revision) -> Watch {
        let (kind, scope) = (request.kind.clone(), Scope::new(request.kind.resource, request.key.namespace.clone()));
        let watcher = self.store.watch(scope.resource, after);
        Watch { api: self.clone(), kind, watcher, scope, selection, untold: Vec::new() }
    }
}

impl Watch {
    /// Waits for changes to the resource, and returns those that the client should hear of, if any. Safe to cancel.
    ///
    /// `None` once a custom resource's definition has changed or gone, and the client must start again.
    pub async fn next(&mut self) -> Result<Option<Vec<(EventType, Arc<Object>)>>> {
        if self.untold.is_empty() {
            self.untold = match &self.kind.custom {
                None => self.watcher.next().await?,
                Some(custom) => tokio::select! {
                    biased;
                    changes = self.watcher.next() => changes?,
                    () = custom.definition.retired() => return Ok(None),
                },
            };
            self.untold.retain(|change| self.scope.contains(&change.object.key));
        }
        // A previous state is looked at only to see whether it was selected.
        let selects_some = !self.selection.is_everything();
        let mut states = Vec::new();
        for Change { object, previous, .. } in self.untold.iter_mut().filter(|_| self.kind.is_converted()) {
            states.push(object);
            states.extend(previous.as_mut().filter(|_| selects_some));
        }
        self.api.present_all(&self.kind, states).await?;
        let changes = std::mem::take(&mut self.untold);
        Ok(Some(changes.into_iter().filter_map(|change| self.event(change)).collect()))
    }

    /// The revision for a bookmark: no event up to it is still to come.
    pub fn progress(&self) -> Revision {
        self.untold.first().map_or(self.watcher.progress(), |change| change.object.revision - 1)
    }

    fn event(&self, change: Change) -> Option<(EventType, Arc<Object>)> {
        let selects = |object: &&Arc<Object>| self.selection.matches(object);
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
