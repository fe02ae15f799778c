//! Spreads work on many items over all cores.

use std::num::NonZero;
use std::{iter, panic, thread};

use parking_lot::Mutex;

/// Fewer are not worth a thread.
const ITEMS_PER_THREAD: usize = 32;

/// Keeps the order. Each item is dropped as soon as it is done.
pub fn map<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> U + Sync) -> Vec<U> {
    let threads = match items.len() / ITEMS_PER_THREAD {
        0 | 1 => 1,
        useful => thread::available_parallelism().map_or(1, NonZero::get).min(useful),
    };
    let queue = Mutex::new(items.into_iter().enumerate());
    let drain = || Vec::from_iter(iter::from_fn(|| queue.lock().next()).map(|(index, item)| (index, work(item))));
    let mut done = thread::scope(|scope| {
        let others = Vec::from_iter((1..threads).map(|_| scope.spawn(drain)));
        let mut done = drain();
        done.extend(others.into_iter().flat_map(|it| it.join().unwrap_or_else(|cause| panic::resume_unwind(cause))));
        done
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_order_is_kept() {
        assert_eq!(super::map(Vec::from_iter(0..5000), |it| it + 1), Vec::from_iter(1..5001));
    }
}
