//! A store that several servers share, on etcd.
//!
//! Each server mirrors the cluster's prefix from one watch, and serves from the mirror as from any store. A write is a
//! transaction, which is answered once the mirror has it. Revisions are etcd's, and each has at most one object.

#![expect(clippy::disallowed_methods, reason = "etcd runs in real time, and no simulation uses it")]

mod layout;
mod leadership;
mod members;
mod messages;
mod mirror;
mod settings;
#[cfg(test)]
pub(crate) mod tests;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use coracle_model::{Object, Revision, World};
use layout::{HEAD, Layout, Receipt};
use members::{Members, PAUSE};
use messages::{COMPACT, Compaction, Comparison, Entries, Entry, Operation, RANGE, Range, TXN, Transaction, Verdict};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
pub use settings::EtcdSettings;
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout};

use crate::{Shared, Store};

/// Raise it, with a migration, whenever what an older release stored would be misread.
const FORMAT: &str = "1";
/// Longer than it takes etcd to replace a member that led it.
const READ_LIMIT: Duration = Duration::from_secs(10);
const FIRST_TRIES_PER_MEMBER: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EtcdError {
    #[error("{0}")]
    Settings(String),
    #[error("cannot reach etcd: {0}")]
    Unreachable(String),
    #[error("etcd refuses: {0}")]
    Refused(String),
    #[error("the cluster in etcd has data format {0:?}, and this coracle reads {FORMAT}")]
    Format(String),
    #[error("the value of {0} in etcd is damaged")]
    Damaged(String),
    #[error("etcd has lost writes that this server has seen: it was restored, or the cluster's keys were deleted")]
    Rewound,
    #[error("this server has lost the leader's lease, and can no longer write")]
    Deposed,
}

/// What the mirror holds besides objects.
#[derive(Default)]
struct Seen {
    head: Revision,
    epoch: Revision,
    leader: Option<Entry>,
    /// The leader's key as this server wrote it, if it has.
    term: Option<Entry>,
    /// How often changes were missed, and the objects listed again.
    gaps: u64,
    /// The tickets of this server's writes that are under way, and the object of each that has been seen.
    awaited: FxHashMap<Vec<u8>, Option<Arc<Object>>>,
    halt: Option<EtcdError>,
}

pub struct Etcd {
    world: World,
    shared: Arc<Shared>,
    members: Members,
    layout: Layout,
    seen: Mutex<Seen>,
    moved: Notify,
    reads_begun: AtomicU64,
    /// The number of the last read of the head that was answered, and its answer.
    last_read: tokio::sync::Mutex<(u64, Revision)>,
}

impl Store {
    /// Opens or creates the cluster under the prefix.
    pub async fn on_etcd(world: &World, settings: &EtcdSettings) -> Result<Self, EtcdError> {
        let shared = Arc::new(Shared { state: RwLock::default(), followers: Mutex::default() });
        let etcd = Arc::new(Etcd {
            world: world.clone(),
            shared: shared.clone(),
            members: Members::new(settings)?,
            layout: Layout::new(&settings.prefix),
            seen: Mutex::default(),
            moved: Notify::new(),
            reads_begun: AtomicU64::default(),
            last_read: Default::default(),
        });
        etcd.greet().await?;
        let format = etcd.agree_on("format", FORMAT).await?;
        if format != FORMAT {
            return Err(EtcdError::Format(format));
        }
        // This moves the head, so that no watch resumes from before a restore. A full etcd refuses it, and is still read.
        let absent = etcd.layout.key("absent");
        drop(etcd.put_if_unchanged(&absent, 0, Operation::delete(absent.clone())).await);
        let listed = etcd.list().await?;
        let (writes, inbox) = mpsc::unbounded_channel();
        world.spawn(etcd.clone().mirror(listed));
        world.spawn(etcd.clone().serve_writes(inbox));
        if !settings.compaction_interval.is_zero() {
            world.spawn(etcd.clone().compact_every(settings.compaction_interval));
        }
        // Nothing runs errands here: etcd's history is not one server's to change.
        Ok(Self { shared, writes, errands: mpsc::unbounded_channel().0, era: 0, etcd: Some(etcd) })
    }

    /// Present if other servers may share this store.
    pub fn etcd(&self) -> Option<&Arc<Etcd>> {
        self.etcd.as_ref()
    }
}

impl Etcd {
    /// Waits until this server has every write that any server had acknowledged when it was called.
    pub async fn catch_up(&self) -> Result<(), EtcdError> {
        let silent = |_| Err(EtcdError::Unreachable(self.members.trouble().unwrap_or("timed out".into())));
        timeout(READ_LIMIT, self.reach_head()).await.unwrap_or_else(silent)
    }

    /// The value that the first server to ask has proposed under this name.
    pub async fn agree_on(&self, name: &str, proposal: &str) -> Result<String, EtcdError> {
        let key = self.layout.key(&format!("agreed/{name}"));
        loop {
            let found: Entries = self.members.insist(RANGE, Range { key: key.clone(), ..Range::default() }).await?;
            if let Some(entry) = found.entries.first() {
                return Ok(String::from_utf8_lossy(&entry.value).into());
            }
            self.put_if_unchanged(&key, 0, Operation::put(key.clone(), proposal.into())).await?;
        }
    }

    /// Waits until the store has stopped for good, and says why.
    pub async fn halted(&self) -> EtcdError {
        let Err(cause) = self.until(|_| None::<std::convert::Infallible>).await;
        cause
    }

    /// Unlike later calls, the first does not wait for an etcd that is not there.
    async fn greet(&self) -> Result<(), EtcdError> {
        for _ in 0..FIRST_TRIES_PER_MEMBER * self.members.count() {
            match self.members.call::<Entries>(RANGE, self.range_of_head()).await {
                Err(status) if !members::is_refusal(&status) => sleep(PAUSE).await,
                _ => return Ok(()),
            }
        }
        Err(EtcdError::Unreachable(self.members.trouble().unwrap_or_default()))
    }

    /// It does not tell whether the put was applied: a first try may have been, with its answer lost.
    async fn put_if_unchanged(&self, key: &[u8], revision: Revision, put: Operation) -> Result<(), EtcdError> {
        let conditions = vec![Comparison::unchanged(key.into(), revision)];
        let operations = vec![put, self.layout.move_head(&Receipt::default())];
        self.members.insist::<Verdict>(TXN, Transaction { conditions, operations }).await.map(drop)
    }

    fn range_of_head(&self) -> Range {
        Range { key: self.layout.key(HEAD), keys_only: true, ..Range::default() }
    }

    /// The cluster's revision, by a quorum. Callers share a read, if it began after they asked.
    async fn read_head(&self) -> Result<Revision, EtcdError> {
        let begun_before = self.reads_begun.load(SeqCst);
        let mut last = self.last_read.lock().await;
        if last.0 <= begun_before {
            let (number, known) = (self.reads_begun.fetch_add(1, SeqCst) + 1, self.seen.lock().head);
            let found: Entries = self.members.insist(RANGE, self.range_of_head()).await?;
            let head = found.entries.first().map_or(0, |head| head.modified);
            if head < known {
                return Err(self.halt(EtcdError::Rewound));
            }
            *last = (number, head);
        }
        Ok(last.1)
    }

    async fn reach_head(&self) -> Result<(), EtcdError> {
        self.reach(self.read_head().await?).await
    }

    async fn reach(&self, revision: Revision) -> Result<(), EtcdError> {
        self.until(|seen| (seen.head >= revision).then_some(())).await
    }

    async fn until<T>(&self, found: impl Fn(&Seen) -> Option<T>) -> Result<T, EtcdError> {
        loop {
            let moved = self.moved.notified();
            {
                let seen = self.seen.lock();
                if let Some(outcome) = seen.halt.clone().map(Err).or_else(|| found(&seen).map(Ok)) {
                    return outcome;
                }
            }
            moved.await;
        }
    }

    fn halt(&self, cause: EtcdError) -> EtcdError {
        let cause = self.seen.lock().halt.get_or_insert(cause).clone();
        self.moved.notify_waiters();
        cause
    }

    async fn compact_every(self: Arc<Self>, interval: Duration) {
        loop {
            let revision = self.seen.lock().head;
            sleep(interval).await;
            // It is refused if another server has compacted further.
            let _ = self.members.insist::<()>(COMPACT, Compaction { revision }).await;
        }
    }
}
