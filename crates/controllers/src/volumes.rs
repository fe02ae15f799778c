//! Claims and their volumes: binding, reclaiming, ephemeral claims and attachments. They share one listener.

mod attaching;
mod binding;
mod counts;
mod default_class;
mod directory;
mod ephemeral;
mod node_report;
mod reclaiming;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use coracle_api::Result;
use coracle_model::json::Json;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Key, Object, Resource};
use coracle_reconcile::{Context, Next, Recorder};
use coracle_scheduler::storage::{CLAIMS, CLASSES, VOLUMES};
pub use default_class::standard_class;
use directory::Directory;
use parking_lot::Mutex;
use serde_json::Value;

struct Volumes {
    context: Context,
    /// Shared with the commit path, so never held for long.
    directory: Arc<Mutex<Directory>>,
    binder_events: Recorder,
    ephemeral_events: Recorder,
    attach_events: Recorder,
}

pub fn start(context: &Context) {
    counts::keep(context);
    let directory = Arc::new(Mutex::new(Directory::default()));
    let (queue, attaching) = {
        let directory = directory.lock();
        (directory.queue.clone(), directory.attaching.clone())
    };
    let heard = directory.clone();
    context.cache.listen(&directory::WATCHED, move |cache, change| heard.lock().hear(cache, change));
    let volumes = Arc::new(Volumes {
        context: context.clone(),
        directory,
        binder_events: context.recorder("persistentvolume-controller"),
        ephemeral_events: context.recorder("ephemeral_volume"),
        attach_events: context.recorder("attachdetach-controller"),
    });
    let shared = volumes.clone();
    context.run_on_change("volume binder", queue, move |key| shared.clone().reconcile(key));
    context.run("attach and detach", attaching, move |name| volumes.clone().sync_attachments(name));
}

impl Volumes {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let Some(object) = self.context.cache.object(&key) else { return Ok(Next::OnChange) };
        match key.resource {
            CLAIMS => return self.sync_claim(Typed::new(object)).await,
            VOLUMES => self.sync_volume(Typed::new(object)).await?,
            CLASSES => self.give_way_to(Typed::new(object)).await?,
            Resource::NODES => self.report_attached(&object).await?,
            _ => self.create_claims_of(&object).await?,
        }
        Ok(Next::OnChange)
    }

    /// The pods that use a claim and have not finished.
    fn users_of(&self, claim: &Key) -> Vec<Typed<PodState>> {
        let directory = self.directory.lock();
        directory.users.of(claim).filter_map(|pod| self.context.cache.object(pod)).map(Typed::new).collect()
    }
}

/// Makes an edit fail unless the object is still as it was read.
fn insist_on(object: &Object, manifest: &mut Value) {
    manifest.at("metadata").set("resourceVersion", object.revision.to_string());
}

fn node_key(name: &str) -> Key {
    Resource::NODES.key("", name)
}
