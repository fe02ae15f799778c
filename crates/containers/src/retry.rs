//! The pace at which what a pod waits for is tried again.

use std::time::Duration;

const LONGEST: Duration = Duration::from_secs(30);

/// The wait after so many failures in a row.
pub fn delay(failures: u32) -> Duration {
    Duration::from_secs(2_u64.saturating_pow(failures.saturating_sub(1))).min(LONGEST)
}
