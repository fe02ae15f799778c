//! The loop that every controller shares: take a key, reconcile it, and retry with a growing delay if that fails.

use std::fmt::Debug;
use std::hash::Hash;
use std::time::Duration;

use coracle_api::{Reason, Result};
use coracle_model::Key;
use coracle_model::time::{self, Timestamp};
use coracle_model::world::yield_now;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rustc_hash::FxHashMap;

use crate::{Context, Queue};

/// Keys that are reconciled side by side. Most of them wait for a commit.
const KEYS_IN_FLIGHT: usize = 512;
/// After this many keys, the loop lets other tasks run.
const KEYS_IN_A_TURN: usize = 64;
const FIRST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_secs(1000);
const RETRY_UNSAVED: Duration = Duration::from_secs(1);

/// When a key needs looking at again, if nothing changes before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    OnChange,
    At(Timestamp),
}

impl From<Option<Timestamp>> for Next {
    fn from(deadline: Option<Timestamp>) -> Self {
        deadline.map_or(Self::OnChange, Self::At)
    }
}

impl Context {
    /// Spares a twin's unchanged copies the look that every object gets at the start, so that they wait for a change.
    /// Call it between listening and running. `subject` is the object that a key of the queue is about.
    pub fn let_copies_rest<K: Clone + Ord + Hash>(&self, queue: &Queue<K>, subject: impl Fn(&K) -> Option<Key>) {
        if let Some(imported) = self.cache.imported() {
            queue
                .forget(|key| subject(key).and_then(|it| self.cache.object(&it)).is_some_and(|it| imported.rests(&it)));
        }
    }

    /// [`Self::run`] after [`Self::let_copies_rest`].
    pub fn run_on_change<F>(&self, name: &'static str, queue: Queue, reconcile: impl Fn(Key) -> F + Send + 'static)
    where
        F: Future<Output = Result<Next>> + Send + 'static,
    {
        self.let_copies_rest(&queue, |key| Some(key.clone()));
        self.run(name, queue, reconcile);
    }

    /// Calls `reconcile` for each key of `queue` until the world stops, never twice at once for one key.
    ///
    /// A write is in the cache when its call returns, so `reconcile` sees all that it did before.
    pub fn run<K, F>(&self, name: &'static str, queue: Queue<K>, reconcile: impl Fn(K) -> F + Send + 'static)
    where
        K: Clone + Ord + Hash + Debug + Send + Sync + 'static,
        F: Future<Output = Result<Next>> + Send + 'static,
    {
        let world = self.world.clone();
        self.world.spawn(async move {
            let mut running = FuturesUnordered::new();
            let mut failures: FxHashMap<K, u32> = FxHashMap::default();
            for turn in (0..KEYS_IN_A_TURN).cycle() {
                if turn == 0 {
                    yield_now().await;
                }
                let (key, outcome): (K, Result<Next>) = tokio::select! {
                    biased;
                    Some(done) = running.next() => done,
                    key = queue.take(&world), if running.len() < KEYS_IN_FLIGHT => {
                        let work = Box::pin(reconcile(key.clone()));
                        running.push(async move { (key, work.await) });
                        continue;
                    }
                };
                let next = match outcome {
                    Ok(next) => {
                        failures.remove(&key);
                        next
                    }
                    // The store has stopped, and this task is next.
                    Err(error) if error.reason == Reason::ServiceUnavailable && world.is_stopping() => return,
                    // That is no fault of the key's, and backing off would delay the recovery from a full disk.
                    Err(error) if error.is_unsaved() => {
                        if failures.insert(key.clone(), 1).is_none() {
                            tracing::warn!(controller = name, ?key, %error, "will try again every second");
                        }
                        Next::At(time::after(world.now(), RETRY_UNSAVED))
                    }
                    Err(error) => {
                        let count = failures.entry(key.clone()).or_default();
                        // Losing a race now and then, to another writer or to a reset, is how controllers work.
                        if *count > 2
                            || !matches!(
                                error.reason,
                                Reason::NotFound
                                    | Reason::Conflict
                                    | Reason::AlreadyExists
                                    | Reason::ServiceUnavailable
                            )
                        {
                            tracing::warn!(controller = name, ?key, %error, "will try again");
                        }
                        let delay = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(*count)).min(LONGEST_RETRY);
                        *count = count.saturating_add(1);
                        Next::At(time::after(world.now(), delay))
                    }
                };
                if let Next::At(deadline) = next {
                    queue.add_at(key.clone(), deadline);
                }
                queue.finish(key);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use coracle_api::ApiError;
    use parking_lot::Mutex;

    use super::*;
    use crate::rig::Rig;

    /// Runs a controller whose work takes `duration`, and records the millisecond at which each call starts.
    fn record_calls(rig: &Rig, queue: &Queue<u8>, duration: Duration, outcome: Result<Next>) -> Arc<Mutex<Vec<u128>>> {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let (world, record, start) = (rig.world.clone(), calls.clone(), rig.world.now());
        rig.run("test", queue.clone(), move |_| {
            record.lock().push(time::between(start, world.now()).as_millis());
            let (work, outcome) = (world.sleep(duration), outcome.clone());
            async move {
                work.await;
                outcome
            }
        });
        calls
    }

    #[tokio::test]
    async fn a_key_added_while_it_runs_runs_once_more_afterwards() {
        let (rig, queue) = (Rig::new(1).await, Queue::default());
        let calls = record_calls(&rig, &queue, Duration::from_millis(100), Ok(Next::OnChange));
        for _ in 0..3 {
            queue.add(1);
            rig.world.advance(Duration::from_millis(10)).await;
        }
        rig.advance(1).await;
        assert_eq!(*calls.lock(), [0, 100]);
    }

    #[tokio::test]
    async fn retries_back_off() {
        let (rig, queue) = (Rig::new(1).await, Queue::default());
        let calls = record_calls(&rig, &queue, Duration::ZERO, Err(ApiError::internal("no")));
        queue.add(1);
        rig.world.advance(Duration::from_millis(100)).await;
        assert_eq!(*calls.lock(), [0, 5, 15, 35, 75]);
    }

    #[tokio::test]
    async fn a_full_disk_is_tried_every_second() {
        let (rig, queue) = (Rig::new(1).await, Queue::default());
        let calls = record_calls(&rig, &queue, Duration::ZERO, Err(ApiError::unsaved("full")));
        queue.add(1);
        rig.world.advance(Duration::from_millis(3500)).await;
        assert_eq!(*calls.lock(), [0, 1000, 2000, 3000]);
    }
}
