//! Fills a new cluster with the copies of another's objects.

use std::slice;
use std::sync::Arc;

use coracle_api::Api;
use coracle_model::{Resource, time};

use crate::{Cluster, Settings, StartError, apply, local};

/// Returns whether the cluster is a twin, new or resumed.
pub async fn import(api: &Arc<Api>, settings: &Settings) -> Result<bool, StartError> {
    let Some(twin) = &settings.twin else {
        let is_twin = api.cache().imported().is_some();
        return if is_twin && !Cluster::is_filled(api) { Err(StartError::HalfTwin) } else { Ok(is_twin) };
    };
    if !api.cache().objects(Resource::NAMESPACES, "").is_empty() || api.cache().imported().is_some() {
        return Err(StartError::NotNew);
    }
    let world = api.world();
    if world.is_simulated() {
        // Its clock starts when the snapshot was taken, unless that is in its past.
        world.advance(time::between(world.now(), twin.taken)).await;
    }
    // It goes first, to tell a later start that the rest may not have followed.
    api.import(slice::from_ref(&twin.record)).await?;
    api.import(&twin.objects).await?;
    Ok(true)
}

/// Before anything is made.
pub fn check(settings: &Settings, is_on_etcd: bool) -> Result<(), StartError> {
    match settings.twin {
        Some(_) if is_on_etcd => Err(StartError::TwinOnEtcd),
        Some(_) if local::are_asked_for(settings) => Err(StartError::LocalNodes(local::lack_in_a_twin())),
        _ => Ok(()),
    }
}

impl Cluster {
    /// A twin's components wake for changes alone, so it gets its manifests once they listen.
    pub(crate) async fn change_twin(&mut self, settings: &Settings) -> Result<(), StartError> {
        if self.api().cache().imported().is_some() {
            self.warnings.extend(apply::all(&self.client, &settings.manifests).await?);
        }
        Ok(())
    }
}
