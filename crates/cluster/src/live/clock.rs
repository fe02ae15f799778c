//! Advances the clock of a cluster that has clients.
//!
//! The clock moves only while the cluster has settled, which clients that keep it busy would never let happen. So the
//! gate is open and paused by turns.

use std::time::Duration;

use coracle_api::{ApiError, Reason, Result};
use coracle_model::time;
use coracle_model::world::Skip;

use super::controls::{Caller, Controls};

const DAY_SECONDS: u64 = 24 * 3600;
const MOST_DAYS_AT_ONCE: u64 = 31;
const MOST_YEARS_IN_ALL: u64 = 100;
const TURN: Duration = Duration::from_millis(25);
/// A pause grows to this while the work under way outlasts it. It must end: a webhook may be calling the API back.
const LONGEST_PAUSE: Duration = Duration::from_millis(800);
/// Twice what a webhook may take.
const PATIENCE: Duration = Duration::from_secs(60);

impl Controls {
    pub(super) async fn skip(&self, duration: Duration, caller: Caller) -> Result<()> {
        self.refuse_local_nodes("their containers run in real time")?;
        check_limits(duration, self.world.offset())?;
        let skip = self.world.skip(duration);
        let outcome = tokio::select! {
            biased;
            _ = caller => Ok(()),
            outcome = self.play(&skip) => outcome,
        };
        drop(skip);
        self.client().api().save_clock().await.and(outcome)
    }

    async fn play(&self, skip: &Skip<'_>) -> Result<()> {
        let world = &self.world;
        let (mut pause, mut last_moved) = (TURN, world.real_now());
        loop {
            let left = world.time_to_skip();
            if self.step_for(skip, TURN).await {
                return Ok(());
            }
            let paused = self.gate.pause().await;
            if self.step_for(skip, pause).await {
                return Ok(());
            }
            drop(paused);
            if world.time_to_skip() < left {
                (pause, last_moved) = (TURN, world.real_now());
            } else if time::between(last_moved, world.real_now()) < PATIENCE {
                pause = LONGEST_PAUSE.min(2 * pause);
            } else if left.is_zero() {
                return Ok(());
            } else {
                let message = format!(
                    "the clock stopped {}s short: it moves only while the cluster is idle, which it has not been for \
                     {PATIENCE:?}. Look for slow webhooks",
                    left.as_secs()
                );
                return Err(ApiError::new(Reason::Timeout, message));
            }
        }
    }

    /// Whether the skip has ended within this much real time.
    async fn step_for(&self, skip: &Skip<'_>, turn: Duration) -> bool {
        tokio::select! {
            biased;
            () = self.world.real_sleep(turn) => false,
            () = async { while skip.step().await {} } => true,
        }
    }
}

fn check_limits(duration: Duration, offset: Duration) -> Result<()> {
    let days = |count| Duration::from_secs(count * DAY_SECONDS);
    if duration > days(MOST_DAYS_AT_ONCE) {
        Err(ApiError::bad_request(format_args!(
            "the clock can be advanced by at most {MOST_DAYS_AT_ONCE} days at once"
        )))
    } else if offset.saturating_add(duration) > days(MOST_YEARS_IN_ALL * 365) {
        Err(ApiError::bad_request(format_args!("the clock can be at most {MOST_YEARS_IN_ALL} years ahead")))
    } else {
        Ok(())
    }
}
