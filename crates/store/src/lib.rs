//! Revisions, compare-and-swap, watches and compaction, in memory, on SQLite or on etcd.
//!
//! Every current object is held in memory; SQLite is read only at start. One task commits: it takes all the writes
//! that wait, checks them in order, makes them durable together, and only then tells anyone.

mod change;
mod commit;
mod etcd;
mod folder;
mod history;
mod objects;
mod rewind;
mod snapshot;
mod sqlite;
mod state;
#[cfg(test)]
mod tests;
mod watch;

use std::path::Path;
use std::sync::Arc;

pub use change::{Change, Write};
use commit::{Committer, Errand, Pending};
use coracle_model::{Key, Object, Resource, Revision, World};
pub use etcd::{Etcd, EtcdError, EtcdSettings};
pub use folder::{DataFolder, FolderError};
pub use objects::{Objects, Scope};
use parking_lot::{Mutex, RwLock};
pub use snapshot::Snapshot;
pub use sqlite::OpenError;
use state::{Era, State};
use tokio::sync::{mpsc, oneshot};
pub use watch::Watcher;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    #[error("the key is taken")]
    Exists,
    #[error("the key is not at the expected revision")]
    Conflict,
    #[error("the write could not be saved: {0}")]
    Disk(String),
    #[error("the store has stopped")]
    Stopped,
    #[error("the cluster was reset while this write was under way")]
    Rewound,
    #[error("the write may or may not have been saved: {0}")]
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RevisionError {
    #[error("too old resource version: {asked} ({oldest})")]
    Compacted { asked: Revision, oldest: Revision },
    #[error("Too large resource version: {asked}, current: {current}")]
    Future { asked: Revision, current: Revision },
}

/// A run of objects in the order of their keys, as they were at one revision.
pub struct Page {
    pub objects: Vec<Arc<Object>>,
    pub revision: Revision,
    /// Whether the limit cut it short.
    pub more: bool,
}

type Follower = Box<dyn FnMut(&[Change]) + Send>;

struct Shared {
    state: RwLock<State>,
    /// Locked before `state` where both are.
    followers: Mutex<Vec<Follower>>,
}

/// Serves until its world stops.
#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
    writes: mpsc::UnboundedSender<Pending>,
    errands: mpsc::UnboundedSender<Errand>,
    era: Era,
    etcd: Option<Arc<Etcd>>,
}

impl Store {
    pub fn in_memory(world: &World) -> Self {
        Self::start(world, State::default(), None)
    }

    /// A store in memory that starts with this one's objects, to try writes out on.
    pub fn scratch_copy(&self, world: &World) -> Self {
        let state = self.shared.state.read();
        Self::start(world, State::new(state.objects.clone(), state.revision), None)
    }

    /// Opens or creates the database in the file `path`, and gives the world's clock the offset that is saved there.
    pub fn on_sqlite(world: &World, path: &Path) -> Result<Self, OpenError> {
        let (journal, state) = sqlite::Journal::open(path)?;
        world.resume_at(state.clock_offset);
        Ok(Self::start(world, state, Some(journal)))
    }

    /// Like [`Self::on_sqlite`], but no write waits for the disk: it outlives the process, and not the machine.
    pub fn on_unsynced_sqlite(world: &World, path: &Path) -> Result<Self, OpenError> {
        let (journal, state) = sqlite::Journal::open_unsynced(path)?;
        world.resume_at(state.clock_offset);
        Ok(Self::start(world, state, Some(journal)))
    }

    fn start(world: &World, state: State, journal: Option<sqlite::Journal>) -> Self {
        let shared = Arc::new(Shared { state: RwLock::new(state), followers: Mutex::default() });
        let ((writes, inbox), (errands, errand_inbox)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        world.spawn(Committer::new(world.clone(), shared.clone(), journal).run(inbox, errand_inbox));
        Self { shared, writes, errands, era: 0, etcd: None }
    }

    /// Returns the object at its new revision, once that is durable and every follower has seen it.
    /// Dropping the future does not take the write back.
    pub async fn write(&self, write: Write) -> Result<Arc<Object>, WriteError> {
        let (reply, outcome) = oneshot::channel();
        self.writes.send(Pending { write, era: self.era, reply }).map_err(|_| WriteError::Stopped)?;
        outcome.await.unwrap_or(Err(WriteError::Stopped))
    }

    /// Makes the offset of the world's clock durable, as each write does too.
    pub async fn save_clock(&self) -> Result<(), WriteError> {
        let (reply, outcome) = oneshot::channel();
        self.errands.send(Errand::SaveClock(reply)).map_err(|_| WriteError::Stopped)?;
        outcome.await.unwrap_or(Err(WriteError::Stopped))
    }

    pub fn revision(&self) -> Revision {
        self.shared.state.read().revision
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.shared.state.read().objects.get(key).cloned()
    }

    /// Up to `limit` objects with keys past `after`, at the revision `at` or else the latest.
    pub fn list(
        &self,
        scope: &Scope,
        after: Option<&Key>,
        at: Option<Revision>,
        limit: usize,
    ) -> Result<Page, RevisionError> {
        self.shared.state.read().list(scope, after, at, limit)
    }

    /// The changes to `resource` that come after the revision `after`.
    pub fn watch(&self, resource: Resource, after: Revision) -> Watcher {
        Watcher::new(self.shared.clone(), self.era, resource, after)
    }

    /// Calls `follower` with every current object as a creation, then with each batch, in order and before its
    /// writers hear back. It must be quick: the next commit waits for it.
    pub fn follow(&self, mut follower: impl FnMut(&[Change]) + Send + 'static) {
        let mut followers = self.shared.followers.lock();
        let existing: Vec<_> = self.shared.state.read().objects.all().cloned().map(Change::creation).collect();
        follower(&existing);
        followers.push(Box::new(follower));
    }
}
