//! How much of something is in use.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Its clones share the count.
#[derive(Clone)]
pub struct Gauge {
    used: Arc<AtomicUsize>,
    limit: usize,
}

/// Given back when it is dropped.
pub struct Share {
    used: Arc<AtomicUsize>,
    amount: usize,
}

impl Gauge {
    /// Zero is no limit.
    pub fn new(limit: usize) -> Self {
        Self { used: Arc::default(), limit: if limit == 0 { usize::MAX } else { limit } }
    }

    /// Any amount is granted until the limit is reached, or one that is larger than the limit would never be.
    pub fn take(&self, amount: usize) -> Option<Share> {
        self.used.try_update(Relaxed, Relaxed, |used| (used < self.limit).then(|| used + amount)).ok()?;
        Some(Share { used: self.used.clone(), amount })
    }

    pub fn overdraw(&self, amount: usize) -> Share {
        self.used.fetch_add(amount, Relaxed);
        Share { used: self.used.clone(), amount }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.used.fetch_sub(self.amount, Relaxed);
    }
}
