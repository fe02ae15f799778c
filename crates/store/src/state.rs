//! All that has been committed: the current objects, and how they recently came to be.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use coracle_model::time::Timestamp;
use coracle_model::{Key, Object, Resource, Revision};

use crate::history::History;
use crate::{Change, Objects, Page, RevisionError, Scope};

/// How many times the store has been rewound. A handle from an earlier era can neither write nor watch.
pub type Era = u64;

pub struct State {
    pub objects: Objects,
    pub revision: Revision,
    pub era: Era,
    /// Of the world's clock. No time in an object was read at a greater one.
    pub clock_offset: Duration,
    /// No history reaches back past this.
    opened_at: Revision,
    histories: BTreeMap<Resource, History>,
}

impl Default for State {
    /// Revision 0 means "any" to clients, so an empty store is at 1.
    fn default() -> Self {
        Self::new(Objects::default(), 1)
    }
}

impl State {
    pub fn new(objects: Objects, revision: Revision) -> Self {
        Self {
            objects,
            revision,
            era: 0,
            clock_offset: Duration::ZERO,
            opened_at: revision,
            histories: BTreeMap::new(),
        }
    }

    pub fn history(&self, resource: Resource) -> Option<&History> {
        self.histories.get(&resource)
    }

    pub fn history_mut(&mut self, resource: Resource) -> &mut History {
        self.histories.entry(resource).or_insert_with(|| History::starting_after(self.opened_at))
    }

    pub fn apply(&mut self, batch: &[Change], now: Timestamp) {
        for change in batch {
            self.objects.apply(change);
            self.revision = change.object.revision;
            self.history_mut(change.object.key.resource).push(now, change.clone());
        }
        self.histories.values_mut().for_each(|history| history.compact(now));
    }

    /// For a state that has missed changes: no watch or list can go on from before `revision`.
    pub fn leap_to(&mut self, revision: Revision) {
        (self.revision, self.opened_at) = (revision, revision);
        for history in self.histories.values_mut() {
            let grown = history.grown.clone();
            *history = History::starting_after(revision);
            history.grown = grown;
            history.grown.notify_waiters();
        }
    }

    pub fn list(
        &self,
        scope: &Scope,
        after: Option<&Key>,
        at: Option<Revision>,
        limit: usize,
    ) -> Result<Page, RevisionError> {
        let revision = at.unwrap_or(self.revision);
        if revision > self.revision {
            return Err(RevisionError::Future { asked: revision, current: self.revision });
        }
        // What each key that has changed since held then: the state before its first change.
        let mut earlier: BTreeMap<&Key, Option<&Arc<Object>>> = BTreeMap::new();
        let unchanged = History::starting_after(self.opened_at);
        for change in self.history(scope.resource).unwrap_or(&unchanged).since(revision)? {
            let key = &change.object.key;
            if scope.contains(key) && after.is_none_or(|after| key > after) {
                earlier.entry(key).or_insert(change.previous.as_ref());
            }
        }
        let enough = limit.saturating_add(1);
        let current = self.objects.within(scope, after).filter(|object| object.revision <= revision).take(enough);
        let mut objects: Vec<_> = current.chain(earlier.values().copied().flatten().take(enough)).cloned().collect();
        if !earlier.is_empty() {
            objects.sort_by(|a, b| a.key.cmp(&b.key));
        }
        let more = objects.len() > limit;
        objects.truncate(limit);
        Ok(Page { objects, revision, more })
    }
}
