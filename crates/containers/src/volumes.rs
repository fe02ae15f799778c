//! Pods' volumes: each becomes a path on the machine, and those that are made from objects follow them.

mod atomic;
mod failure;
mod host_path;
mod kind;
mod layout;
mod local;
mod mounts;
mod ownership;
mod persistent;
mod projection;
mod scratch;
mod sub_path;
mod tokens;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use coracle_model::{Key, Object, Resource, Text, time};
use coracle_reconcile::{Context, Next, Queue, Recorder};
pub use failure::{MountFailure, VolumeError};
pub(crate) use host_path::{KUBELET_FOLDER, on_machine};
use kind::Kind;
pub(crate) use layout::{Layout, SUB_PATHS, file_name};
pub use mounts::{Access, Mount};
use parking_lot::{Mutex, MutexGuard};
use persistent::Errand;
use projection::Projection;
use rustc_hash::FxHashMap;
use tokens::Token;

use crate::csi::Csi;
use crate::disks::Disks;
use crate::pod_files::spec::{Pod, Volume};

const RETRY_SECONDS: i64 = 10;

/// A pod's UID, and the name of one of its volumes.
type VolumeId = (Text, Text);

pub(crate) struct Volumes {
    context: Context,
    recorder: Recorder,
    layout: Layout,
    disks: Disks,
    /// By node.
    drivers: Mutex<FxHashMap<Text, Arc<Csi>>>,
    queue: Queue<VolumeId>,
    /// By UID.
    pods: Mutex<FxHashMap<Text, Arc<Tenant>>>,
    /// The volumes that are made from each object. The commit path takes this lock, so no file is touched under it.
    readers: Arc<Mutex<FxHashMap<Key, BTreeSet<VolumeId>>>>,
}

/// A pod that has a folder.
struct Tenant {
    key: Key,
    folder: PathBuf,
    /// Held while its files change.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_torn_down: bool,
    made: BTreeMap<Text, Made>,
    /// Its entries in [`Volumes::readers`].
    reads: BTreeSet<(Key, Text)>,
}

struct Made {
    path: PathBuf,
    is_read_only: bool,
    /// One for each token that the volume projects, or that its driver asks for, in order.
    tokens: Vec<Token>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    Start,
    /// The pod's containers run already, so it has its mounts.
    Adoption,
    Upkeep,
}

impl Tenant {
    fn tokens_of(&self, volume: &Volume) -> Vec<Token> {
        self.state.lock().made.get(&volume.name).map(|made| made.tokens.clone()).unwrap_or_default()
    }

    fn open_state(&self) -> Result<MutexGuard<'_, State>, VolumeError> {
        Some(self.state.lock()).filter(|state| !state.is_torn_down).ok_or(VolumeError::TornDown)
    }
}

impl Volumes {
    pub fn start(context: &Context, layout: Layout, disks: Disks) -> Arc<Self> {
        let volumes = Arc::new(Self {
            context: context.clone(),
            recorder: context.recorder("kubelet"),
            layout,
            disks,
            drivers: Mutex::default(),
            queue: Queue::default(),
            pods: Mutex::default(),
            readers: Arc::default(),
        });
        let (readers, queue, shared) = (volumes.readers.clone(), volumes.queue.clone(), volumes.clone());
        let sources = [Resource::CONFIG_MAPS, Resource::SECRETS, Resource::PODS, Resource::PERSISTENT_VOLUME_CLAIMS];
        context.cache.listen(&sources, move |_, change| {
            readers.lock().get(&change.object.key).into_iter().flatten().for_each(|id| queue.add(id.clone()));
        });
        context.run("volumes", volumes.queue.clone(), move |id| {
            let volumes = shared.clone();
            async move { Ok(volumes.refresh(id).await) }
        });
        volumes
    }

    /// With `None` the node has left.
    pub fn set_drivers(&self, node: &Text, drivers: Option<Arc<Csi>>) {
        match drivers {
            Some(drivers) => self.drivers.lock().insert(node.clone(), drivers),
            None => self.drivers.lock().remove(node),
        };
    }

    fn drivers_of(&self, node: &str) -> Option<Arc<Csi>> {
        self.drivers.lock().get(node).cloned()
    }

    pub async fn set_up(&self, object: &Object, occasion: Occasion) -> Result<(), Vec<MountFailure>> {
        let pod = Pod::read(object);
        let tenant = self.admit(&pod).map_err(|error| vec![MountFailure::Folder(error)])?;
        let mut failures = Vec::new();
        for volume in Vec::from_iter(pod.used_volumes()) {
            let is_made = tenant.state.lock().made.contains_key(&volume.name);
            if !is_made && let Err(cause) = self.make(&tenant, &pod, volume, occasion).await {
                failures.push(MountFailure::of(&volume.name, cause));
            }
        }
        if failures.is_empty() { Ok(()) } else { Err(failures) }
    }

    fn admit(&self, pod: &Pod) -> io::Result<Arc<Tenant>> {
        let (uid, mut pods) = (&pod.object.meta.uid, self.pods.lock());
        if let Some(tenant) = pods.get(uid) {
            return Ok(tenant.clone());
        }
        let folder = self.layout.create_pod(&pod.spec.node_name, uid)?;
        let tenant = Arc::new(Tenant { key: pod.object.key.clone(), folder, state: Mutex::default() });
        pods.insert(uid.clone(), tenant.clone());
        Ok(tenant)
    }

    fn tenant(&self, uid: &str) -> Option<Arc<Tenant>> {
        self.pods.lock().get(uid).cloned()
    }

    /// Or brings it up to date.
    async fn make(
        &self,
        tenant: &Tenant,
        pod: &Pod<'_>,
        volume: &Volume,
        occasion: Occasion,
    ) -> Result<(), VolumeError> {
        let errand = Errand { volumes: self, tenant, pod, volume, occasion };
        let plain = |path| Made { path, is_read_only: false, tokens: Vec::new() };
        let made = match Kind::of(volume)? {
            Kind::Claimed => Box::pin(errand.bring_claimed()).await?,
            Kind::Inline(source) => Box::pin(errand.bring_inline(source)).await?,
            Kind::HostPath(source) => {
                let (source, node) = (source.clone(), self.layout.node(&pod.spec.node_name));
                plain(crate::blocking(move || host_path::prepare(&source, &node)).await?)
            }
            Kind::EmptyDir(source) => {
                let (_open, path) = (tenant.open_state()?, layout::volume(&tenant.folder, "empty-dir", &volume.name)?);
                scratch::prepare(&path, scratch::Medium::of(&self.context.cache, pod, source)?, pod)?;
                plain(path)
            }
            Kind::Projection(projection) => {
                let tokens =
                    tokens::renew(&self.context, pod, projection.token_sources(), tenant.tokens_of(volume)).await?;
                // Before they are read, so that no change is missed.
                projection.inputs(pod).into_iter().try_for_each(|key| self.follow(tenant, pod, volume, key))?;
                let mut state = tenant.open_state()?;
                let path = layout::volume(&tenant.folder, projection.plugin, &volume.name)?;
                self.project(&projection, pod, &tokens, &path)?;
                if let Some(due) = tokens.iter().map(|token| token.renewal).min() {
                    self.queue.add_at((pod.object.meta.uid.clone(), volume.name.clone()), due);
                }
                // Under the same lock, or an update that comes now would find it not made.
                state.made.insert(volume.name.clone(), Made { path, is_read_only: true, tokens });
                return Ok(());
            }
        };
        tenant.open_state()?.made.insert(volume.name.clone(), made);
        Ok(())
    }

    /// Has the volume brought up to date whenever the object changes.
    fn follow(&self, tenant: &Tenant, pod: &Pod, volume: &Volume, object: Key) -> Result<(), VolumeError> {
        let mut state = tenant.open_state()?;
        self.readers
            .lock()
            .entry(object.clone())
            .or_default()
            .insert((pod.object.meta.uid.clone(), volume.name.clone()));
        state.reads.insert((object, volume.name.clone()));
        Ok(())
    }

    fn project(&self, projection: &Projection, pod: &Pod, tokens: &[Token], path: &Path) -> Result<(), VolumeError> {
        let Context { cache, world, .. } = &self.context;
        let newer = self.current(&pod.object.key, &pod.object.meta.uid).filter(|it| it.revision > pod.object.revision);
        let newer = newer.as_deref().map(Pod::read);
        let files = projection.files(cache, newer.as_ref().unwrap_or(pod), tokens)?;
        scratch::prepare(path, projection.medium, pod)?;
        Ok(atomic::write(path, &files, pod.spec.security_context.fs_group, world.now())?)
    }

    fn current(&self, pod: &Key, uid: &str) -> Option<Arc<Object>> {
        self.context.cache.object(pod).filter(|object| object.meta.uid == uid)
    }

    /// A volume that cannot be brought up to date keeps its files.
    async fn refresh(&self, (uid, name): VolumeId) -> Next {
        let tenant = self.tenant(&uid).filter(|tenant| tenant.state.lock().made.contains_key(&name));
        let Some(tenant) = tenant else { return Next::OnChange };
        let Some(object) = self.current(&tenant.key, &uid) else { return Next::OnChange };
        let pod = Pod::read(&object);
        let Some(volume) = pod.volume(&name) else { return Next::OnChange };
        match self.make(&tenant, &pod, volume, Occasion::Upkeep).await {
            Ok(()) | Err(VolumeError::TornDown) => Next::OnChange,
            Err(cause) => {
                let awaits_a_change = matches!(cause, VolumeError::Reference(_));
                match MountFailure::of(&name, cause) {
                    MountFailure::Volume { cause: VolumeError::Driver(setback), .. } if setback.is_of_growth() => {}
                    failure => self.recorder.warning(&object, "FailedMount", failure.to_string()),
                }
                Next::from((!awaits_a_change).then(|| time::after_seconds(self.context.world.now(), RETRY_SECONDS)))
            }
        }
    }

    /// When this returns, nothing more is written to the pod's folder.
    pub fn forget(&self, uid: &str) {
        let Some((uid, tenant)) = self.pods.lock().remove_entry(uid) else { return };
        let last = std::mem::replace(&mut *tenant.state.lock(), State { is_torn_down: true, ..State::default() });
        let mut readers = self.readers.lock();
        for (key, volume) in last.reads {
            if readers.get_mut(&key).is_some_and(|ids| ids.remove(&(uid.clone(), volume)) && ids.is_empty()) {
                readers.remove(&key);
            }
        }
        drop(readers);
        // Taking a key cancels its timer.
        last.made.into_keys().for_each(|volume| self.queue.add((uid.clone(), volume)));
    }
}
