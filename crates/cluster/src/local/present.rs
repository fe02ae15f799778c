//! Images and local nodes, in a build that has containers.

use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use coracle_containers::images::Images;
use coracle_containers::runtime::{self, Folder, Local};
pub use coracle_containers::shim::run_if_asked as run_shim_if_asked;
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

/// Says what is missing, and changes nothing.
pub fn check(settings: &Settings) -> Result<(), Text> {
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
            let folder = match folder(&cluster) {
                Ok(folder) => folder,
                Err(error) => return super::none(unable(error)),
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
