//! Bounded waiting for a condition in another process.

use std::time::{Duration, Instant};

use anyhow::Result;

/// Repeats `attempt` with a `pause` between tries until it succeeds. After `limit`, its last error says what was
/// still wrong.
pub async fn until<T>(limit: Duration, pause: Duration, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) if started.elapsed() > limit => return Err(error.context(format!("gave up after {limit:?}"))),
            Err(_) => tokio::time::sleep(pause).await,
        }
    }
}

/// [`until`] for a wait that nobody times.
pub async fn eventually<T>(attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    until(Duration::from_secs(60), Duration::from_millis(200), attempt).await
}
