//! The task that orders writes, and commits them in groups.

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_model::time::Timestamp;
use coracle_model::world::{Chance, yield_now};
use coracle_model::{Key, Object, World};
use rustc_hash::FxHashMap;
use tokio::sync::{mpsc, oneshot};

use crate::sqlite::Journal;
use crate::state::State;
use crate::{Change, Shared, Write, WriteError};

const MAX_BATCH: usize = 2048;

type Outcome = Result<Arc<Object>, WriteError>;

pub struct Pending {
    pub write: Write,
    pub reply: oneshot::Sender<Outcome>,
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

    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Pending>) {
        let mut waiting = Vec::new();
        while inbox.recv_many(&mut waiting, MAX_BATCH).await > 0 {
            let (writes, replies): (Vec<_>, Vec<_>) = waiting.drain(..).map(|it| (it.write, it.reply)).unzip();
            let (batch, outcomes) = self.order(writes);
            let committed = self.commit(batch.into()).await;
            // A refusal waits too: it may rest on an earlier write of the batch.
            for (reply, outcome) in replies.into_iter().zip(outcomes) {
                let _ = reply.send(committed.clone().and(outcome));
            }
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
        if batch.is_empty() {
            return Ok(());
        }
        self.dawdle().await;
        if let Some(journal) = &self.journal {
            let _on_disk_thread = self.world.hold();
            journal.append(batch.clone()).await?;
        }
        self.shared.publish(&batch, self.world.now(), |_| {});
        self.dawdle().await;
        Ok(())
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
