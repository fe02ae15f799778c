//! Images and local nodes, in a build that has containers.

use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use coracle_containers::images::Images;
use coracle_containers::runtime::{self, Folder, Local};
use coracle_containers::shim;
use coracle_fleet::Folders;
use coracle_model::fleet::{self, Instance};
use coracle_model::{Text, World};
use coracle_reconcile::Context;
use coracle_server::Server;
use futures_util::FutureExt;
use tokio::sync::oneshot;

use super::{Supplier, unable};
use crate::images::Served;
use crate::{Settings, StartError, files};

pub struct Containers {
    cluster: PathBuf,
    images: Images,
}

/// A container's shim is this program, run again. One that only embeds a cluster would start its own work instead.
static CAN_BE_SHIM: AtomicBool = AtomicBool::new(false);

pub fn run_shim_if_asked() -> Option<ExitCode> {
    CAN_BE_SHIM.store(true, Ordering::Relaxed);
    shim::run_if_asked()
}

fn check_program() -> Result<(), Text> {
    CAN_BE_SHIM.load(Ordering::Relaxed).then_some(()).ok_or_else(|| unable("they need `coracle up`, not the library"))
}

/// Says what is missing, and changes nothing.
pub fn check(settings: &Settings) -> Result<(), Text> {
    check_program()?;
    runtime::check(settings.oci_runtime.as_deref()).map_err(unable)
}

/// Stops the containers of the cluster in this folder, and undoes its mounts and its network. No server may be running.
pub fn sweep(cluster: &Path) -> io::Result<()> {
    folder(cluster)?.sweep().map_err(io::Error::other)
}

pub fn remove(cluster: &Path) -> io::Result<()> {
    folder(cluster)?.remove()
}

fn folder(cluster: &Path) -> io::Result<Folder> {
    Ok(Folder(cluster.canonicalize()?.join(files::LOCAL_NODES)))
}

impl Containers {
    pub fn open(cluster: &Path) -> Result<Self, StartError> {
        Ok(Self { cluster: cluster.into(), images: Images::open(&cluster.join(files::IMAGES))? })
    }

    pub fn offer_images(&self, server: Server) -> Server {
        server.with_images(Arc::new(Served(self.images.clone())))
    }

    pub fn disk_folders(&self, world: &World) -> Option<Arc<dyn Folders>> {
        Some(Arc::new(folder(&self.cluster).ok()?.disks(world)))
    }

    /// `from_pods` is sent the listener at which pods reach the API.
    pub fn supplier(&self, settings: &Settings, from_pods: oneshot::Sender<TcpListener>) -> Supplier {
        let (cluster, images, oci_runtime) = (self.cluster.clone(), self.images.clone(), settings.oci_runtime.clone());
        Box::new(move |context: &Context| {
            let folder = match check_program().and_then(|()| folder(&cluster).map_err(unable)) {
                Ok(folder) => folder,
                Err(lack) => return super::none(lack),
            };
            // Nothing would adopt them: their objects were in memory, say.
            if context.cache.list::<Instance>("").iter().all(|instance| instance.spec.machine.provider != fleet::LOCAL)
                && let Err(error) = folder.sweep()
            {
                tracing::warn!(%error, "cannot remove what earlier local nodes have left");
            }
            let context = context.clone();
            let start = async move {
                if !context.world.offset().is_zero() {
                    return Err(unable("they run in real time, and this cluster's clock has been advanced"));
                }
                let settings = runtime::Settings { folder, images, oci_runtime };
                let (local, listener) = Local::start(&context, settings).await.map_err(unable)?;
                drop(from_pods.send(listener));
                Ok(Arc::new(local) as Arc<_>)
            };
            start.boxed().shared()
        })
    }
}
