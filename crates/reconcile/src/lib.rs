//! The work queue, the loop that every controller shares, and the event recorder.

mod events;
mod queue;
#[cfg(any(test, feature = "rig"))]
pub mod rig;
mod worker;

use std::sync::Arc;

use coracle_api::{Api, Client, Result};
use coracle_cache::Cache;
use coracle_model::World;
pub use events::Recorder;
use futures_util::{StreamExt, stream};
pub use queue::Queue;
pub use worker::Next;

/// How many writes of one [`together`] wait for a commit at once.
const WRITES_IN_FLIGHT: usize = 512;

/// All that a component works with.
#[derive(Clone)]
pub struct Context {
    pub world: World,
    pub cache: Cache,
    pub client: Client,
}

impl Context {
    /// `component` is the name that it writes under, such as `kube-controller-manager`.
    pub fn new(api: &Arc<Api>, component: &str) -> Self {
        Self { world: api.world().clone(), cache: api.cache().clone(), client: Client::new(api.clone(), component) }
    }

    /// `source` is what `kubectl describe` shows under From, such as `deployment-controller`.
    pub fn recorder(&self, source: &str) -> Recorder {
        Recorder::start(self, source)
    }
}

/// Runs independent writes side by side, so that they share commits. The outcomes are in the order of `writes`.
pub fn together<T: Send, W: Future<Output = Result<T>> + Send>(
    writes: impl IntoIterator<Item = W>,
) -> impl Future<Output = Vec<Result<T>>> + Send {
    let writes: Vec<_> = writes.into_iter().collect();
    stream::iter(writes).buffered(WRITES_IN_FLIGHT).collect()
}
