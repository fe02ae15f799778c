//! Keys that need work: each is queued once, and never handed out while it is being worked on.

use std::collections::{BTreeSet, VecDeque};
use std::hash::Hash;
use std::sync::Arc;

use coracle_model::time::Timestamp;
use coracle_model::{Key, World};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::Notify;

pub struct Queue<K = Key>(Arc<Shared<K>>);

struct Shared<K> {
    state: Mutex<State<K>>,
    changed: Notify,
}

struct State<K> {
    ready: VecDeque<K>,
    stages: FxHashMap<K, Stage>,
    timers: BTreeSet<(Timestamp, K)>,
    deadlines: FxHashMap<K, Timestamp>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Ready,
    Running,
    /// It was added again while it ran.
    RunningStale,
}

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let state = State {
            ready: VecDeque::new(),
            stages: FxHashMap::default(),
            timers: BTreeSet::new(),
            deadlines: FxHashMap::default(),
        };
        Self(Arc::new(Shared { state: Mutex::new(state), changed: Notify::new() }))
    }
}

impl<K: Clone + Ord + Hash> Queue<K> {
    pub fn add(&self, key: K) {
        if self.0.state.lock().add(key) {
            self.0.changed.notify_one();
        }
    }

    /// Adds `key` when the time comes. A key has one timer, its earliest, and taking the key cancels it.
    pub fn add_at(&self, key: K, deadline: Timestamp) {
        let mut state = self.0.state.lock();
        if state.deadlines.get(&key).is_none_or(|&earlier| deadline < earlier) {
            state.cancel_timer(&key);
            state.deadlines.insert(key.clone(), deadline);
            state.timers.insert((deadline, key));
            self.0.changed.notify_one();
        }
    }

    /// Drops the timer of `key`, which would otherwise outlast an object that has gone.
    pub fn cancel_timer(&self, key: &K) {
        self.0.state.lock().cancel_timer(key);
    }

    /// Takes back the keys that `is_needless` accepts, and their timers. Nobody may be taking keys yet.
    pub(crate) fn forget(&self, is_needless: impl Fn(&K) -> bool) {
        let mut state = self.0.state.lock();
        let State { ready, stages, timers, deadlines } = &mut *state;
        stages.retain(|key, _| !is_needless(key));
        ready.retain(|key| stages.contains_key(key));
        deadlines.retain(|key, _| !is_needless(key));
        timers.retain(|(_, key)| deadlines.contains_key(key));
    }

    /// Waits for a key, which the caller must [`Self::finish`]. Safe to cancel. There is one taker.
    pub(crate) async fn take(&self, world: &World) -> K {
        loop {
            let next_timer = match self.0.state.lock().take(world.now()) {
                Ok(key) => return key,
                Err(next_timer) => next_timer,
            };
            tokio::select! {
                biased;
                () = self.0.changed.notified() => {}
                () = world.sleep_until(next_timer.unwrap_or(Timestamp::MAX)), if next_timer.is_some() => {}
            }
        }
    }

    pub(crate) fn finish(&self, key: K) {
        if self.0.state.lock().stages.remove(&key) == Some(Stage::RunningStale) {
            self.add(key);
        }
    }
}

impl<K: Clone + Ord + Hash> State<K> {
    /// Returns whether the key became ready.
    fn add(&mut self, key: K) -> bool {
        match self.stages.get_mut(&key) {
            Some(Stage::Ready) => false,
            Some(running) => {
                *running = Stage::RunningStale;
                false
            }
            None => {
                self.stages.insert(key.clone(), Stage::Ready);
                self.ready.push_back(key);
                true
            }
        }
    }

    /// A ready key, or else the time of the next timer.
    fn take(&mut self, now: Timestamp) -> Result<K, Option<Timestamp>> {
        while let Some((_, key)) = self.timers.first().filter(|(deadline, _)| *deadline <= now).cloned() {
            self.cancel_timer(&key);
            self.add(key);
        }
        let key = self.ready.pop_front().ok_or_else(|| self.timers.first().map(|(deadline, _)| *deadline))?;
        self.cancel_timer(&key);
        self.stages.insert(key.clone(), Stage::Running);
        Ok(key)
    }

    fn cancel_timer(&mut self, key: &K) {
        if let Some((key, deadline)) = self.deadlines.remove_entry(key) {
            self.timers.remove(&(deadline, key));
        }
    }
}
