//! The time and its queue of timers: the machine's time plus an offset, or the offset alone.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::time::{self, Timestamp};

/// 2025-01-01T00:00:00Z.
const SIMULATED_START: Timestamp = Timestamp::constant(1_735_689_600, 0);
/// The machine's clock can jump, as after a suspend, so long waits look at it again.
const LONGEST_REAL_WAIT: Duration = Duration::from_secs(5);

/// Timers with one deadline fire in the order in which they were made.
type TimerId = (Timestamp, u64);

pub(super) struct Clock {
    real: bool,
    offset_nanos: AtomicU64,
    /// The offset that a skip is making for.
    goal_nanos: AtomicU64,
    timers_made: AtomicU64,
    timers: Mutex<BTreeMap<TimerId, Waker>>,
    first_timer_changed: Notify,
}

impl Clock {
    pub fn real() -> Self {
        Self { real: true, ..Self::stopped() }
    }

    pub fn stopped() -> Self {
        Self {
            real: false,
            offset_nanos: 0.into(),
            goal_nanos: 0.into(),
            timers_made: 0.into(),
            timers: Mutex::default(),
            first_timer_changed: Notify::new(),
        }
    }

    pub fn is_real(&self) -> bool {
        self.real
    }

    #[expect(clippy::disallowed_methods, reason = "the one reading of the machine's clock")]
    pub fn now(&self) -> Timestamp {
        let base = if self.real { Timestamp::now() } else { SIMULATED_START };
        time::after(base, self.offset())
    }

    pub fn offset(&self) -> Duration {
        Duration::from_nanos(self.offset_nanos.load(SeqCst))
    }

    pub fn aim_ahead(&self, duration: Duration) {
        self.goal_nanos.store(nanos(self.offset().saturating_add(duration)), SeqCst);
    }

    pub fn way_to_go(&self) -> Duration {
        Duration::from_nanos(self.goal_nanos.load(SeqCst)).saturating_sub(self.offset())
    }

    /// Jumps to the next timer and fires it. With none before `target`, jumps there and returns false.
    pub fn step_towards(&self, target: Timestamp) -> bool {
        let next = self.first_deadline().filter(|&deadline| deadline <= target);
        self.jump(time::between(self.now(), next.unwrap_or(target)));
        next.is_some()
    }

    pub fn jump(&self, gap: Duration) {
        self.offset_nanos.update(SeqCst, SeqCst, |offset| offset.saturating_add(nanos(gap)));
        self.fire_due_timers();
        self.first_timer_changed.notify_one();
    }

    pub fn until_first_timer(&self) -> Duration {
        self.first_deadline().map_or(Duration::MAX, |deadline| time::between(self.now(), deadline))
    }

    fn first_deadline(&self) -> Option<Timestamp> {
        self.timers.lock().first_key_value().map(|((deadline, _), _)| *deadline)
    }

    fn fire_due_timers(&self) {
        let now = self.now();
        let due: Vec<_> = self.timers.lock().extract_if(..=(now, u64::MAX), |_, _| true).collect();
        due.into_iter().for_each(|(_, waker)| waker.wake());
    }

    #[expect(clippy::disallowed_methods, reason = "the one wait on the machine's clock")]
    pub async fn follow_real_time(self: Arc<Self>) {
        loop {
            self.fire_due_timers();
            let wait = self.until_first_timer().min(LONGEST_REAL_WAIT);
            let _ = tokio::time::timeout(wait, self.first_timer_changed.notified()).await;
        }
    }
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Ends when the world's clock reaches a deadline. Dropping it cancels the timer.
#[must_use]
pub struct Sleep {
    clock: Arc<Clock>,
    id: TimerId,
    queued: bool,
}

impl Sleep {
    pub(super) fn new(clock: Arc<Clock>, deadline: Timestamp) -> Self {
        Self { id: (deadline, clock.timers_made.fetch_add(1, SeqCst)), clock, queued: false }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self { clock, id, queued } = self.get_mut();
        let mut timers = clock.timers.lock();
        if clock.now() >= id.0 {
            return Poll::Ready(());
        }
        *queued = true;
        let is_new = timers.insert(*id, context.waker().clone()).is_none();
        if is_new && timers.first_key_value().is_some_and(|(first, _)| first == id) {
            clock.first_timer_changed.notify_one();
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if self.queued {
            self.clock.timers.lock().remove(&self.id);
        }
    }
}
