//! The task that orders writes, and commits them in groups.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use coracle_model::time::Timestamp;
use coracle_model::world::{Chance, yield_now};
use coracle_model::{Key, Object, Revision, World};
use rustc_hash::FxHashMap;
use tokio::sync::{mpsc, oneshot};

use crate::sqlite::{Entry, Journal};
use crate::state::{Era, State};
use crate::{Change, Objects, Shared, Write, WriteError};

const MAX_BATCH: usize = 2048;

type Outcome = Result<Arc<Object>, WriteError>;

pub struct Pending {
    pub write: Write,
    pub era: Era,
    pub reply: oneshot::Sender<Outcome>,
}

/// Work for the committer that is no write of one object.
pub enum Errand {
    SaveClock(oneshot::Sender<Result<(), WriteError>>),
    Rewind(Objects, oneshot::Sender<Result<Era, WriteError>>),
}

pub struct Committer {
    world: World,
    shared: Arc<Shared>,
    journal: Option<Journal>,
    chance: Chance,
}

impl Committer {
    pub fn new(world: World, shared: Arc<Shared>, journal: Option<Journal>) -> Self {
        Self { chance: world.chance("commit delays"), world, shared, journal }
    }

    pub async fn run(
        mut self,
        mut inbox: mpsc::UnboundedReceiver<Pending>,
        mut errands: mpsc::UnboundedReceiver<Errand>,
    ) {
        let mut waiting = Vec::new();
        loop {
            tokio::select! {
                biased;
                Some(errand) = errands.recv() => match errand {
                    Errand::SaveClock(reply) => drop(reply.send(self.save_clock().await)),
                    Errand::Rewind(objects, reply) => drop(reply.send(self.rewind(&objects).await)),
                },
                1.. = inbox.recv_many(&mut waiting, MAX_BATCH) => self.serve(&mut waiting).await,
                else => return,
            }
        }
    }

    async fn serve(&mut self, waiting: &mut Vec<Pending>) {
        let era = self.shared.state.read().era;
        waiting.extract_if(.., |it| it.era != era).for_each(|it| drop(it.reply.send(Err(WriteError::Rewound))));
        let (writes, replies): (Vec<_>, Vec<_>) = waiting.drain(..).map(|it| (it.write, it.reply)).unzip();
        let (batch, outcomes) = self.order(writes);
        let committed = self.commit(batch.into()).await;
        // A refusal waits too: it may rest on an earlier write of the batch.
        for (reply, outcome) in replies.into_iter().zip(outcomes) {
            let _ = reply.send(committed.clone().and(outcome));
        }
    }

    /// Checks each write against the state and the writes before it, and gives revisions to those that pass.
    fn order(&self, writes: Vec<Write>) -> (Vec<Change>, Vec<Outcome>) {
        let state = self.shared.state.read();
        let mut batch: Vec<Change> = Vec::with_capacity(writes.len());
        let mut latest: FxHashMap<Key, usize> = FxHashMap::default();
        let mut check = |write| {
            let (mut object, expected, deleted) = match write {
                Write::Create(object) => (object, None, false),
                Write::Update { object, expected } => (object, Some(expected), false),
                Write::Delete { last, expected } => (last, Some(expected), true),
            };
            let previous = match latest.get(&object.key) {
                Some(&place) => batch[place].current().cloned(),
                None => state.objects.get(&object.key).cloned(),
            };
            if previous.as_ref().map(|previous| previous.revision) != expected {
                return Err(if expected.is_none() { WriteError::Exists } else { WriteError::Conflict });
            }
            object.revision = state.revision + batch.len() as u64 + 1;
            latest.insert(object.key.clone(), batch.len());
            let object = Arc::new(object);
            batch.push(Change { object: object.clone(), previous, deleted });
            Ok(object)
        };
        let outcomes = writes.into_iter().map(&mut check).collect();
        (batch, outcomes)
    }

    async fn commit(&mut self, batch: Arc<[Change]>) -> Result<(), WriteError> {
        let Some(last) = batch.last() else { return Ok(()) };
        self.dawdle().await;
        let offset = self.save(batch.clone(), last.object.revision).await?;
        // Histories are for clients, which get no more done because the clock is advanced.
        self.shared.publish(&batch, self.world.real_now(), |state| state.clock_offset = offset);
        self.dawdle().await;
        Ok(())
    }

    async fn save_clock(&self) -> Result<(), WriteError> {
        let revision = self.shared.state.read().revision;
        let offset = self.save(Arc::new([]), revision).await?;
        self.shared.state.write().clock_offset = offset;
        Ok(())
    }

    async fn rewind(&self, objects: &Objects) -> Result<Era, WriteError> {
        let (batch, revision) = self.shared.state.read().way_back_to(objects);
        let offset = self.save(batch.clone(), revision).await?;
        Ok(self.shared.begin_era(&batch, revision, offset))
    }

    /// Returns the clock's offset, which is saved too, so that no object is in the future after a crash.
    async fn save(&self, batch: Arc<[Change]>, revision: Revision) -> Result<Duration, WriteError> {
        let offset = self.world.offset();
        if let Some(journal) = &self.journal {
            let _on_disk_thread = self.world.hold();
            let clock_offset = (offset != self.shared.state.read().clock_offset).then_some(offset);
            journal.append(Entry { batch, revision, clock_offset }).await?;
        }
        Ok(offset)
    }

    /// In a simulation, lets other tasks overtake, as a disk or a network would. Instant writes would hide races.
    async fn dawdle(&mut self) {
        if self.world.is_simulated() {
            for _ in 0..self.chance.below(4) {
                yield_now().await;
            }
        }
    }
}

impl Shared {
    /// Applies `batch`, and `finish` under the same lock, and then tells followers and watchers.
    pub fn publish(&self, batch: &[Change], now: Timestamp, finish: impl FnOnce(&mut State)) {
        let mut followers = self.followers.lock();
        let mut state = self.state.write();
        state.apply(batch, now);
        finish(&mut state);
        drop(state);
        followers.iter_mut().for_each(|follower| follower(batch));

        let state = self.state.read();
        let resources: BTreeSet<_> = batch.iter().map(|change| change.object.key.resource).collect();
        resources.into_iter().filter_map(|resource| state.history(resource)).for_each(|it| it.grown.notify_waiters());
    }
}
