//! What a cluster takes from outside: time, chance and the running of tasks.
//!
//! A real world follows the machine's clock. A simulated one stands still until it is advanced and, on a
//! single-threaded runtime, replays exactly from its seed.

mod activity;
mod chance;
mod clock;

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use activity::Activity;
pub use activity::Hold;
pub use chance::Chance;
use clock::Clock;
pub use clock::Sleep;
pub use tokio::task::AbortHandle;

use crate::time::{self, Timestamp};

#[derive(Clone)]
pub struct World {
    clock: Arc<Clock>,
    activity: Arc<Activity>,
    seed: [u8; 32],
}

impl World {
    /// Call it inside a tokio runtime that has timers.
    pub fn real() -> Self {
        let world = Self { clock: Arc::new(Clock::real()), activity: Arc::default(), seed: chance::system_seed() };
        world.spawn(world.clock.clone().follow_real_time());
        world
    }

    pub fn simulated(seed: u64) -> Self {
        Self { clock: Arc::new(Clock::stopped()), activity: Arc::default(), seed: chance::expand(seed) }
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

    /// The random stream of this name. Streams are independent, so one more draw in one leaves the others alone;
    /// asking for a name again starts its stream again.
    pub fn chance(&self, stream: &str) -> Chance {
        Chance::stream(self.seed, stream)
    }

    /// Runs `task` until it ends or the world stops. A loop that may never have to wait should [`yield_now`].
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.activity.spawn(task)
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
        self.activity.is_stopping()
    }

    /// Ends every task, and waits until they have been dropped.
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

    #[tokio::test]
    async fn stopping_drops_every_task() {
        let world = World::simulated(1);
        let minutes = record_ticks(&world);
        world.stop().await;
        assert_eq!(Arc::strong_count(&minutes), 1);
    }
}
