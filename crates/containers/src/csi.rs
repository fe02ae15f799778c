//! One node's side of the Container Storage Interface, as a kubelet speaks it.
//!
//! Each volume has one call under way at a time, and nothing else waits for a call. So a driver that hangs holds up only
//! the pods that use it.

mod announcement;
mod expansion;
mod lookout;
mod messages;
mod order;
mod publishing;
mod records;
mod registration;
mod socket;
mod withdrawal;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use coracle_api::ApiError;
use coracle_model::{Object, Text};
use coracle_node::runtime::StorageTimes;
use coracle_reconcile::{Context, Recorder};
pub use lookout::Lookout;
use messages::NodeInfo;
pub use order::{Order, Source, Terms};
use parking_lot::Mutex;
use records::{Record, VolumeId};
use socket::{CallError, Socket};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::pod_files::references::ReferenceError;
use crate::volumes;

const SLOW: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("driver name {0} not found in the list of registered CSI drivers")]
    NotRegistered(Text),
    #[error("volume mode {mode:?} not supported by driver {driver} ({lack})")]
    Mode { mode: &'static str, driver: Text, lack: String },
    #[error("the volume is not attached, by the VolumeAttachment {0}")]
    NotAttached(String),
    #[error("the volume must grow on the node, but its driver lacks the capability EXPAND_VOLUME")]
    CannotExpand,
    #[error("the node is leaving")]
    Leaving,
    #[error(transparent)]
    Call(#[from] CallError),
    #[error(transparent)]
    Secret(#[from] ReferenceError),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Files(#[from] io::Error),
}

/// A failure, with a kubelet's word for the step that met it.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Setback {
    pub step: &'static str,
    pub cause: Error,
}

pub struct Settings {
    pub context: Context,
    pub node: Text,
    /// What drivers see as `/var/lib/kubelet`.
    pub folder: PathBuf,
    pub events: Recorder,
    pub times: StorageTimes,
}

pub struct Csi {
    context: Context,
    node: Text,
    folder: PathBuf,
    events: Recorder,
    times: StorageTimes,
    drivers: Mutex<BTreeMap<Text, Arc<Driver>>>,
    held: Mutex<BTreeMap<VolumeId, Held>>,
    announcing: tokio::sync::Mutex<()>,
    closing: CancellationToken,
    /// Wakes its waiters whenever a driver has registered.
    pub registered: Notify,
}

struct Driver {
    socket: Socket,
    info: NodeInfo,
    /// Cancelled when its registrar's socket has gone.
    gone: CancellationToken,
}

/// A volume that may be staged or published on the node.
#[derive(Default)]
struct Held {
    turn: Turn,
    /// The UIDs of pods.
    users: BTreeSet<Text>,
    is_attached: bool,
}

/// Held for a call about a volume.
type Turn = Arc<tokio::sync::Mutex<Done>>;

/// What this process has had done. It asks again for what an earlier one has, as a reboot may have undone that.
#[derive(Default)]
struct Done {
    is_staged: bool,
    published_for: BTreeSet<Text>,
}

impl Csi {
    /// `pods` are the UIDs of those that have a folder on the node.
    pub fn start(settings: Settings, pods: &[String], lookout: &Arc<Lookout>) -> io::Result<Arc<Self>> {
        let Settings { context, node, folder, events, times } = settings;
        ["plugins", registration::FOLDER].iter().try_for_each(|name| fs::create_dir_all(folder.join(name)))?;
        let mut held = BTreeMap::<VolumeId, Held>::new();
        let mut recall = |record: Record, user: Option<Text>| {
            let volume = held.entry(record.id).or_default();
            volume.is_attached |= !record.attachment.is_empty();
            volume.users.extend(user);
        };
        records::stagings(&folder).for_each(|record| recall(record, None));
        for uid in pods {
            records::publications(&folder, uid).into_iter().for_each(|(_, record)| recall(record, Some(uid.into())));
        }
        let unused = Vec::from_iter(held.iter().filter(|(_, it)| it.users.is_empty()).map(|(id, _)| id.clone()));
        let csi = Arc::new(Self {
            context,
            node,
            folder,
            events,
            times,
            drivers: Mutex::default(),
            held: Mutex::new(held),
            announcing: tokio::sync::Mutex::default(),
            closing: CancellationToken::new(),
            registered: Notify::new(),
        });
        csi.spawn(csi.clone().follow_registrations(lookout.clone()));
        unused.into_iter().for_each(|id| csi.spawn(csi.clone().retire(id)));
        Ok(csi)
    }

    /// The node is leaving, and its drivers with it. Whatever waits for one gives up.
    pub fn close(&self) {
        self.closing.cancel();
    }

    /// Whether a driver may still have something published for the pod.
    pub fn serves(&self, pod_uid: &str) -> bool {
        self.held.lock().values().any(|volume| volume.users.contains(pod_uid))
    }

    /// Where a path that a driver sees really is.
    pub fn on_machine(&self, path: &str) -> PathBuf {
        volumes::on_machine(path, &self.folder)
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let closing = self.closing.clone();
        self.context.world.spawn(async move { closing.run_until_cancelled(task).await.unwrap_or_default() });
    }

    fn driver(&self, name: &Text) -> Result<Socket, Error> {
        self.drivers
            .lock()
            .get(name)
            .map(|driver| driver.socket.clone())
            .ok_or_else(|| Error::NotRegistered(name.clone()))
    }

    fn turn_of(&self, id: &VolumeId) -> Option<Turn> {
        self.held.lock().get(id).map(|volume| volume.turn.clone())
    }

    /// A kubelet is silent until the call times out.
    async fn telling_of_delay<T>(
        &self,
        pod: Option<&Arc<Object>>,
        id: &VolumeId,
        verb: &str,
        work: impl Future<Output = T>,
    ) -> T {
        let complaint = async {
            self.context.world.sleep(SLOW).await;
            let message = format!("CSI driver {} has taken over {SLOW:?} to {verb} volume {:?}", id.driver, id.handle);
            pod.inspect(|pod| self.events.warning(pod, "SlowDriver", message));
            std::future::pending().await
        };
        tokio::select! {
            biased;
            outcome = work => outcome,
            never = complaint => never,
        }
    }

    /// `operation` is its name in the metric.
    async fn timed<T, E>(
        &self,
        operation: &str,
        id: &VolumeId,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let started = self.context.world.now();
        let outcome = work.await;
        self.times.observe(operation, StorageTimes::csi_plugin(&id.driver), started, outcome.is_ok());
        outcome
    }
}
