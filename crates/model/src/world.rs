//! What a cluster takes from outside: time, chance and the running of tasks.
//!
//! A real world follows the machine's clock. A simulated one stands still until it is advanced and, on a
//! single-threaded runtime, replays exactly from its seed.

mod activity;
mod chance;
mod clock;
mod skip;

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

pub use activity::Hold;
use activity::{Activity, Part};
pub use chance::Chance;
use clock::Clock;
pub use clock::Sleep;
pub use skip::Skip;
pub use tokio::task::AbortHandle;
use tokio::task::JoinHandle;

use crate::time::{self, Timestamp};

#[derive(Clone)]
pub struct World {
    clock: Arc<Clock>,
    /// Never advanced. A simulated world has only the one clock.
    real_clock: Arc<Clock>,
    activity: Arc<Activity>,
    part: Option<Arc<Part>>,
    seed: [u8; 32],
}

impl World {
    /// Call it inside a tokio runtime that has timers.
    pub fn real() -> Self {
        let (clock, real_clock) = (Arc::new(Clock::real()), Arc::new(Clock::real()));
        let world = Self { clock, real_clock, activity: Arc::default(), part: None, seed: chance::system_seed() };
        world.spawn(world.clock.clone().follow_real_time());
        world.spawn(world.real_clock.clone().follow_real_time());
        world
    }

    pub fn simulated(seed: u64) -> Self {
        let clock = Arc::new(Clock::stopped());
        Self { real_clock: clock.clone(), clock, activity: Arc::default(), part: None, seed: chance::expand(seed) }
    }

    /// The same world, for tasks that [`Self::end_part`] ends together. A part's random streams follow from `name`.
    pub fn part(&self, name: &str) -> Self {
        Self { part: Some(Arc::default()), seed: self.chance(name).bytes(), ..self.clone() }
    }

    /// For tasks that outlive this part.
    pub fn whole(&self) -> Self {
        Self { part: None, ..self.clone() }
    }

    pub fn is_simulated(&self) -> bool {
        !self.clock.is_real()
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn sleep(&self, duration: Duration) -> Sleep {
        self.sleep_until(time::after(self.now(), duration))
    }

    pub fn sleep_until(&self, deadline: Timestamp) -> Sleep {
        Sleep::new(self.clock.clone(), deadline)
    }

    /// The time as other processes have it. Credentials and the patience with a peer are measured in this.
    pub fn real_now(&self) -> Timestamp {
        self.real_clock.now()
    }

    pub fn real_sleep(&self, duration: Duration) -> Sleep {
        self.real_sleep_until(time::after(self.real_now(), duration))
    }

    pub fn real_sleep_until(&self, deadline: Timestamp) -> Sleep {
        Sleep::new(self.real_clock.clone(), deadline)
    }

    /// How far [`Self::now`] is ahead of [`Self::real_now`].
    pub fn offset(&self) -> Duration {
        if self.is_simulated() { Duration::ZERO } else { self.clock.offset() }
    }

    /// Takes up the offset of an earlier process, before there are any timers. The clock never goes back.
    pub fn resume_at(&self, offset: Duration) {
        self.clock.jump(offset.saturating_sub(self.clock.offset()));
    }

    /// The random stream of this name. Streams are independent, so one more draw in one leaves the others alone;
    /// asking for a name again starts its stream again.
    pub fn chance(&self, stream: &str) -> Chance {
        Chance::stream(self.seed, stream)
    }

    /// Runs `task` until it ends or the world stops. A loop that may never have to wait should [`yield_now`].
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.activity.spawn(self.part.clone(), task)
    }

    /// Runs a task that the world does not count, so that it may wait for the world to settle.
    /// It gives nothing if the world stops first.
    #[expect(clippy::disallowed_methods, reason = "the one place where a task is spawned outside the world")]
    pub fn spawn_outside<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        let activity = self.activity.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = activity.stopped() => None,
                outcome = task => Some(outcome),
            }
        })
    }

    /// Keeps the world unsettled while work goes on outside its tasks, such as on the disk's thread.
    pub fn hold(&self) -> Hold {
        self.activity.hold()
    }

    /// Waits until every task waits for a timer or for input. Call it from outside the world's tasks.
    pub async fn settle(&self) {
        self.activity.idle().await;
    }

    /// Moves the clock on, stopping at each timer until the world has settled. Call it from outside its tasks.
    pub async fn advance(&self, duration: Duration) {
        let target = time::after(self.now(), duration);
        loop {
            self.settle().await;
            if !self.clock.step_towards(target) {
                break;
            }
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.activity.is_stopping() || self.part.as_deref().is_some_and(Part::has_ended)
    }

    /// Ends the tasks of this part, now and as they are spawned, and waits until they have been dropped.
    pub async fn end_part(&self) {
        if let Some(part) = &self.part {
            self.activity.end(part).await;
        }
    }

    /// Ends every task of every part, and waits until they have been dropped.
    pub async fn stop(&self) {
        self.activity.stop().await;
    }
}

/// Lets the other ready tasks run first.
pub async fn yield_now() {
    let mut yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    /// Two tasks in a chain: one ticks each minute, and the other records the time at which it hears of that.
    fn record_ticks(world: &World) -> Arc<Mutex<Vec<u64>>> {
        let (ticks, mut heard) = tokio::sync::mpsc::unbounded_channel();
        let minutes = Arc::new(Mutex::new(Vec::new()));
        let (ticker, listener, record, start) = (world.clone(), world.clone(), minutes.clone(), world.now());
        world.spawn(async move {
            loop {
                ticker.sleep(Duration::from_secs(60)).await;
                ticks.send(()).unwrap();
            }
        });
        world.spawn(async move {
            while heard.recv().await.is_some() {
                yield_now().await;
                record.lock().push(time::between(start, listener.now()).as_secs() / 60);
            }
        });
        minutes
    }

    #[tokio::test]
    async fn advancing_settles_at_each_timer() {
        let world = World::simulated(1);
        let (start, minutes) = (world.now(), record_ticks(&world));
        world.advance(Duration::from_secs(200)).await;
        assert_eq!(*minutes.lock(), [1, 2, 3]);
        assert_eq!(time::between(start, world.now()), Duration::from_secs(200));
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn a_real_world_can_be_advanced_too() {
        let world = World::real();
        let minutes = record_ticks(&world);
        world.advance(Duration::from_secs(230)).await;
        assert_eq!(*minutes.lock(), [1, 2, 3]);
    }

    #[tokio::test]
    async fn real_timers_fire_by_themselves() {
        let world = World::real();
        let deadline = time::after(world.now(), Duration::from_millis(5));
        world.sleep_until(deadline).await;
        assert!(world.now() >= deadline);
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn a_skip_is_exact_and_passes_real_timers_by() {
        let world = World::real();
        let (minutes, mut patience) = (record_ticks(&world), world.real_sleep(Duration::from_secs(100)));
        let skip = world.skip(Duration::from_secs(200));
        while skip.step().await {}
        assert_eq!((world.offset(), world.time_to_skip()), (Duration::from_secs(200), Duration::ZERO));
        assert_eq!(*minutes.lock(), [1, 2, 3]);
        assert_eq!(futures_util::FutureExt::now_or_never(&mut patience), None);
    }

    #[tokio::test]
    async fn a_part_ends_alone() {
        let world = World::simulated(1);
        let part = world.part("first");
        let (ended, lasting) = (record_ticks(&part), record_ticks(&part.whole()));
        part.end_part().await;
        assert_eq!(Arc::strong_count(&ended), 1);
        let late = record_ticks(&part);
        world.advance(Duration::from_secs(60)).await;
        assert_eq!([ended, late, lasting].map(|minutes| minutes.lock().len()), [0, 0, 1]);
    }

    #[tokio::test]
    async fn stopping_drops_every_task() {
        let world = World::simulated(1);
        let minutes = record_ticks(&world);
        world.stop().await;
        assert_eq!(Arc::strong_count(&minutes), 1);
    }
}
