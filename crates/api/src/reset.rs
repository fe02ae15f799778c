//! A reset replaces the API and all that is built on it, so nothing has to know how to forget.

use std::sync::Arc;

use coracle_store::Snapshot;

use crate::{Api, Result};

impl Api {
    /// Returns an API that has the objects of `point`, in a new part of the world and with no components yet.
    ///
    /// The tasks of this one's part end, its watches get 410 and its writes are refused. A failure changes nothing.
    /// Call it from outside that part.
    pub async fn reset_to(&self, point: &Snapshot) -> Result<Arc<Self>> {
        let store = self.store.rewind(point).await?;
        self.world.end_part().await;
        self.cache.dismiss_listeners();
        drop(std::mem::take(&mut *self.metrics()));
        let world = self.world.part(&format!("from revision {}", store.revision()));
        Ok(Self::new(&world, store, self.outside.clone()))
    }
}
