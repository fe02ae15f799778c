//! A driver registers by putting a socket in `plugins_registry`, and leaves by taking it away.

use std::collections::BTreeMap;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::ApiError;
use coracle_model::Text;
use coracle_scheduler::storage::STANDARD_DRIVER;
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::messages::{PluginInfo, RegistrationStatus};
use super::socket::{CallError, Socket};
use super::{Csi, Driver, Lookout};

pub const FOLDER: &str = "plugins_registry";
/// A socket is there a moment before it is listened to.
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("no handler registered for plugin type: {0}")]
    Kind(String),
    #[error("none of the versions {0:?} is supported: it must speak CSI 1")]
    Version(Vec<String>),
    #[error("its name is that of the built-in driver")]
    BuiltIn,
    #[error("NodeGetInfo at {endpoint} failed: {cause}")]
    Silent { endpoint: String, cause: CallError },
    #[error("error adding CSI driver node info: driverNodeID must not be empty")]
    NoNodeId,
    #[error(
        "detected topology value collision: driver reported {key:?}:{reported:?} but existing label is {key:?}:{existing:?}"
    )]
    Collision { key: String, reported: String, existing: Text },
    #[error(transparent)]
    Api(#[from] ApiError),
}

/// Its path, and what tells it from an earlier one there.
type Sighting = (PathBuf, u64, i64, i64);

impl Csi {
    pub(super) async fn follow_registrations(self: Arc<Self>, lookout: Arc<Lookout>) {
        // What an earlier process has said may no longer hold.
        if let Err(error) = tokio::try_join!(self.announce_drivers(), self.announce_use()) {
            tracing::warn!(node = %self.node, %error, "cannot report on CSI drivers");
        }
        let mut known = BTreeMap::new();
        loop {
            let changed = lookout.changed.notified();
            let mut earlier = std::mem::take(&mut known);
            for sighting in self.sockets(&lookout) {
                let presence = earlier.remove(&sighting).unwrap_or_else(|| {
                    let gone = CancellationToken::new();
                    self.spawn(self.clone().serve(self.socket(sighting.0.clone()), gone.clone()));
                    gone.drop_guard()
                });
                known.insert(sighting, presence);
            }
            drop(earlier);
            changed.await;
        }
    }

    fn sockets(&self, lookout: &Lookout) -> Vec<Sighting> {
        let is_shown = |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        let (mut sockets, root) = (Vec::new(), self.folder.join(FOLDER));
        for entry in WalkDir::new(root).same_file_system(true).into_iter().filter_entry(is_shown).flatten() {
            if entry.file_type().is_dir()
                && let Err(error) = lookout.watch(entry.path())
            {
                tracing::warn!(node = %self.node, %error, "cannot watch for CSI drivers");
            } else if let Some(file) = entry.path().metadata().ok().filter(|it| it.file_type().is_socket()) {
                sockets.push((entry.into_path(), file.ino(), file.mtime(), file.mtime_nsec()));
            }
        }
        sockets
    }

    fn socket(&self, path: PathBuf) -> Socket {
        Socket { path, world: self.context.world.clone() }
    }

    async fn serve(self: Arc<Self>, registrar: Socket, gone: CancellationToken) {
        let registration = async {
            let mut delay = FIRST_RETRY;
            while !self.shake_hands(&registrar, &gone).await {
                self.context.world.sleep(delay).await;
                delay = (delay * 2).min(LONGEST_RETRY);
            }
        };
        gone.run_until_cancelled(registration).await;
        gone.cancelled().await;
        self.drivers.lock().retain(|_, driver| !driver.gone.is_cancelled());
        if let Err(error) = self.announce_drivers().await {
            tracing::warn!(node = %self.node, %error, "cannot report that a CSI driver has left");
        }
    }

    /// A socket that does not answer is not told of: every reboot leaves one.
    async fn shake_hands(&self, registrar: &Socket, gone: &CancellationToken) -> bool {
        let Ok(plugin) = registrar.plugin_info().await else { return false };
        let refusal = self.register(&plugin, registrar, gone).await.err();
        if let Some((refusal, node)) = refusal.as_ref().zip(self.node_object()) {
            let message = format!("CSI driver {:?} did not register: {refusal}", plugin.name);
            self.events.warning(&node, "FailedDriverRegistration", message);
        }
        let error = refusal.as_ref().map(Refusal::to_string).unwrap_or_default();
        registrar.notify(RegistrationStatus { is_registered: refusal.is_none(), error }).await.is_ok()
            && refusal.is_none()
    }

    async fn register(&self, plugin: &PluginInfo, registrar: &Socket, gone: &CancellationToken) -> Result<(), Refusal> {
        let PluginInfo { kind, name, endpoint, versions } = plugin;
        if kind != "CSIPlugin" {
            return Err(Refusal::Kind(kind.clone()));
        } else if !versions.iter().any(|it| it.trim_start_matches('v').starts_with("1.")) {
            return Err(Refusal::Version(versions.clone()));
        } else if name == STANDARD_DRIVER.name {
            return Err(Refusal::BuiltIn);
        }
        let socket = match endpoint.trim_start_matches("unix://") {
            "" => registrar.clone(),
            path => self.socket(self.on_machine(path)),
        };
        let info = socket.node_info().await.map_err(|cause| Refusal::Silent { endpoint: endpoint.clone(), cause })?;
        if info.node_id.is_empty() {
            return Err(Refusal::NoNodeId);
        }
        self.announce_topology(&info.topology.segments).await?;
        self.drivers.lock().insert(name.into(), Arc::new(Driver { socket, info, gone: gone.clone() }));
        if let Err(error) = self.announce_drivers().await {
            self.drivers.lock().remove(name.as_str());
            return Err(error.into());
        }
        self.registered.notify_waiters();
        Ok(())
    }
}
