//! Pods' volumes: each becomes a path on the machine, and those that are made from objects follow them.

mod atomic;
mod host_path;
mod kind;
mod layout;
mod mounts;
mod projection;
mod scratch;
mod sub_path;
mod tokens;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use coracle_api::ApiError;
use coracle_model::{Key, Object, Resource, Text, time};
use coracle_reconcile::{Context, Next, Queue, Recorder};
use kind::Kind;
pub(crate) use layout::Layout;
pub use mounts::{Access, Mount};
use parking_lot::Mutex;
use projection::Projection;
use rustc_hash::FxHashMap;
use tokens::Token;

use crate::pod_files::downward::FieldError;
use crate::pod_files::references::ReferenceError;
use crate::pod_files::spec::{Pod, Volume};

const RETRY_SECONDS: i64 = 10;

#[derive(Debug, thiserror::Error)]
pub enum MountFailure {
    #[error("MountVolume.SetUp failed for volume {name:?} : {cause}")]
    Volume { name: Text, cause: VolumeError },
    #[error("error making pod data directories: {0}")]
    Folder(io::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum VolumeError {
    #[error("local nodes do not support {0} volumes")]
    UnsupportedKind(Text),
    #[error("local nodes do not support the emptyDir medium {0}")]
    UnsupportedMedium(Text),
    #[error(transparent)]
    Reference(#[from] ReferenceError),
    #[error(transparent)]
    Field(#[from] FieldError),
    #[error("failed to fetch token: {0}")]
    Token(ApiError),
    #[error("invalid path {0:?}: it must be relative, and neither contain nor start with '..'")]
    InvalidPath(String),
    #[error("hostPath type check failed: {path} is not a {expected}")]
    HostPathType { path: String, expected: &'static str },
    #[error("the pod has been torn down")]
    TornDown,
    #[error(transparent)]
    Files(#[from] io::Error),
}

/// A pod's UID, and the name of one of its volumes.
type VolumeId = (Text, Text);

pub(crate) struct Volumes {
    context: Context,
    recorder: Recorder,
    layout: Layout,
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
    /// One for each token that the volume projects, in order.
    tokens: Vec<Token>,
}

impl Volumes {
    pub fn start(context: &Context, layout: Layout) -> Arc<Self> {
        let volumes = Arc::new(Self {
            context: context.clone(),
            recorder: context.recorder("kubelet"),
            layout,
            queue: Queue::default(),
            pods: Mutex::default(),
            readers: Arc::default(),
        });
        let (readers, queue, shared) = (volumes.readers.clone(), volumes.queue.clone(), volumes.clone());
        context.cache.listen(&[Resource::CONFIG_MAPS, Resource::SECRETS, Resource::PODS], move |_, change| {
            readers.lock().get(&change.object.key).into_iter().flatten().for_each(|id| queue.add(id.clone()));
        });
        context.run("volumes", volumes.queue.clone(), move |id| {
            let volumes = shared.clone();
            async move { Ok(volumes.refresh(id).await) }
        });
        volumes
    }

    pub async fn set_up(&self, object: &Object) -> Result<(), Vec<MountFailure>> {
        let pod = Pod::read(object);
        let tenant = self.admit(&pod).map_err(|error| vec![MountFailure::Folder(error)])?;
        let mut failures = Vec::new();
        for volume in Vec::from_iter(pod.used_volumes()) {
            let is_made = tenant.state.lock().made.contains_key(&volume.name);
            if !is_made && let Err(cause) = self.make(&tenant, &pod, volume).await {
                failures.push(MountFailure::Volume { name: volume.name.clone(), cause });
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
    async fn make(&self, tenant: &Tenant, pod: &Pod<'_>, volume: &Volume) -> Result<(), VolumeError> {
        let (kind, id) = (Kind::of(volume)?, (pod.object.meta.uid.clone(), volume.name.clone()));
        let mut tokens = tenant.state.lock().made.get(&volume.name).map(|it| it.tokens.clone()).unwrap_or_default();
        if let Kind::Projection(projection) = &kind {
            tokens = tokens::renew(&self.context, pod, projection.token_sources(), tokens).await?;
        }
        let mut state = tenant.state.lock();
        if state.is_torn_down {
            return Err(VolumeError::TornDown);
        }
        let path = match kind {
            Kind::HostPath(source) => host_path::prepare(source, &self.layout.node(&pod.spec.node_name))?,
            Kind::EmptyDir(source) => {
                let path = layout::volume(&tenant.folder, "empty-dir", &volume.name)?;
                scratch::prepare(&path, scratch::Medium::of(&self.context.cache, pod, source)?, pod)?;
                path
            }
            Kind::Projection(projection) => {
                // Before they are read, so that no change is missed.
                for key in projection.inputs(pod) {
                    self.readers.lock().entry(key.clone()).or_default().insert(id.clone());
                    state.reads.insert((key, volume.name.clone()));
                }
                let path = layout::volume(&tenant.folder, projection.plugin, &volume.name)?;
                self.project(&projection, pod, &tokens, &path)?;
                path
            }
        };
        if let Some(due) = tokens.iter().map(|token| token.renewal).min() {
            self.queue.add_at(id, due);
        }
        state.made.insert(volume.name.clone(), Made { path, tokens });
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
        match self.make(&tenant, &pod, volume).await {
            Ok(()) | Err(VolumeError::TornDown) => Next::OnChange,
            Err(cause) => {
                let awaits_a_change = matches!(cause, VolumeError::Reference(_));
                self.recorder.warning(&object, "FailedMount", MountFailure::Volume { name, cause }.to_string());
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
