//! Bounded waiting for a condition in another process.

use std::time::{Duration, Instant};

use anyhow::Result;

/// Repeats `attempt` until it succeeds. After `limit`, its last error says what was still wrong.
///
/// The pause is a fiftieth of the time waited so far: precise for short waits, and cheap for long ones.
pub async fn until<T>(limit: Duration, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) if started.elapsed() > limit => return Err(error.context(format!("gave up after {limit:?}"))),
            Err(_) => tokio::time::sleep((started.elapsed() / 50).max(Duration::from_millis(5))).await,
        }
    }
}
