//! Simulated disks: what a CSI driver, its sidecars and a cloud would do for the drivers that are simulated.
//!
//! Local nodes have the standard one too, and there its disks are real [`Folders`].

mod attacher;
mod mounting;
mod operations;
mod provisioner;
mod registrar;
mod resizer;
mod times;

use std::sync::Arc;

use coracle_api::Result;
use coracle_cache::{Cache, Change};
use coracle_model::views::Typed;
use coracle_model::{Key, Object, Resource, Text};
use coracle_reconcile::{Context, Next, Queue, Recorder};
use coracle_scheduler::storage::{
    ATTACHMENTS, Attachment, CLAIMS, CLASSES, CSI_DRIVERS, CSI_NODES, Claim, Driver, Links, NodeDrivers,
    SimulatedDriver, VOLUMES, Volume,
};
use futures_util::future::BoxFuture;
pub use mounting::{AWAITED, ClaimedVolume, Hitch, Mounting, mount};
use operations::{Attempts, Operations};
use parking_lot::Mutex;
pub use times::StorageTimes;

/// On a CSIDriver, it has the driver simulated.
const SIMULATE: &str = "coracle.dev/simulate";

/// Where the standard driver's disks keep their files. A disk is named by its handle, and each call may be repeated.
pub trait Folders: Send + Sync {
    fn make(&self, disk: &str) -> BoxFuture<'static, std::io::Result<()>>;

    /// It is no failure that the disk has no folder.
    fn delete(&self, disk: &str) -> BoxFuture<'static, std::io::Result<()>>;
}

pub struct Disks {
    context: Context,
    folders: Option<Arc<dyn Folders>>,
    operations: Operations,
    /// Of each volume.
    attachments: Arc<Mutex<Links<Text, Text>>>,
    events: Recorder,
}

impl Disks {
    pub fn start(context: &Context, folders: Option<Arc<dyn Folders>>) -> Arc<Self> {
        let queue = Queue::default();
        let disks = Arc::new(Self {
            context: context.clone(),
            folders,
            operations: Operations::new(context),
            attachments: Arc::default(),
            events: context.recorder("simulated-disks"),
        });
        let (changed, attempts, attachments) =
            (queue.clone(), disks.operations.attempts.clone(), disks.attachments.clone());
        let resources = [CSI_DRIVERS, Resource::NODES, CSI_NODES, ATTACHMENTS, VOLUMES, CLAIMS];
        context.cache.listen(&resources, move |cache, change| hear(cache, change, &changed, &attempts, &attachments));
        // A node must get its drivers.
        context.let_copies_rest(&queue, |key| Some(key.clone()).filter(|key| key.resource != Resource::NODES));
        let shared = disks.clone();
        context.run("simulated disks", queue, move |key| shared.clone().reconcile(key));
        disks
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let Some(object) = self.context.cache.object(&key) else { return Ok(Next::OnChange) };
        match key.resource {
            Resource::NODES => self.register(&object).await,
            ATTACHMENTS => self.serve_attachment(Typed::new(object)).await,
            VOLUMES => self.delete(Typed::new(object)).await,
            _ if object.view::<Claim>().wants_to_grow() => self.expand(Typed::new(object)).await,
            _ => self.provision(Typed::new(object)).await,
        }
    }

    pub fn times(&self) -> StorageTimes {
        self.operations.times.clone()
    }

    /// For when a pod has ended.
    pub fn forget(&self, pod: &Object) {
        self.operations.attempts.forget(&pod.meta.uid);
    }

    fn serves(&self, driver: &str) -> bool {
        SimulatedDriver::named(driver).is_some()
            || self.context.cache.get::<Driver>("", driver).is_some_and(|driver| is_simulated(&driver))
    }

    fn attaches(&self, driver: &str) -> bool {
        self.context.cache.get::<Driver>("", driver).is_none_or(|driver| driver.attaches())
    }

    fn is_attached(&self, volume: &Text) -> bool {
        self.attachments.lock().of(volume).next().is_some()
    }

    /// A node with no CSINode is about to get one, or is someone else's: it is given the benefit of the doubt.
    fn is_missing_from(&self, node: &str, driver: &str) -> bool {
        self.context.cache.get::<NodeDrivers>("", node).is_some_and(|drivers| !drivers.has(driver))
    }

    /// The objects whose annotations can slow or fail an operation on a volume, the one that wins first.
    fn sources_of(&self, volume: &Typed<Volume>) -> Vec<Arc<Object>> {
        let keys = volume.claim().into_iter().chain([volume.key().clone(), CLASSES.key("", volume.class().clone())]);
        keys.filter_map(|key| self.context.cache.object(&key)).collect()
    }
}

fn is_simulated(driver: &Driver) -> bool {
    driver.metadata.annotations.get(SIMULATE).is_some_and(|value| value == "true")
}

fn hear(cache: &Cache, change: &Change, queue: &Queue, attempts: &Attempts, attachments: &Mutex<Links<Text, Text>>) {
    let object = &change.object;
    if change.deleted {
        attempts.forget(&object.meta.uid);
    }
    match object.key.resource {
        Resource::NODES if change.previous.is_some() => {}
        CSI_NODES => queue.add(Resource::NODES.key("", object.name().clone())),
        CSI_DRIVERS => {
            let all = [Resource::NODES, ATTACHMENTS, VOLUMES, CLAIMS].map(|resource| cache.objects(resource, ""));
            all.iter().flatten().for_each(|object| queue.add(object.key.clone()));
        }
        ATTACHMENTS => {
            let volume = VOLUMES.key("", object.view::<Attachment>().volume().clone());
            attachments.lock().set(&volume.name, object.name(), !change.deleted);
            let claim = cache.object(&volume).and_then(|volume| volume.view::<Volume>().claim());
            [object.key.clone(), volume].into_iter().chain(claim).for_each(|key| queue.add(key));
        }
        _ => queue.add(object.key.clone()),
    }
}
