//! A cluster in real time, with a folder and a server.

mod clock;
mod controls;
mod on_etcd;
mod points;
mod reset;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use controls::Controls;
use coracle_api::Outside;
use coracle_model::World;
use coracle_reconcile::Context;
use coracle_server::{Gate, Outbound, Server, Tokens};
use coracle_store::{DataFolder, Store};
pub use on_etcd::Membership;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::{Cluster, Settings, StartError, Surroundings, files, keys, kubeconfig, local, twin};

/// How long start-up waits for the first work, such as a large manifest's, to be done.
const LONGEST_SETTLING: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Sqlite,
    Memory,
}

pub struct LiveCluster {
    /// As it was started. A reset retires its API and its client: [`Self::client`] gives the current one.
    pub cluster: Cluster,
    pub url: String,
    folder: DataFolder,
    /// Absent on etcd.
    controls: Option<Arc<Controls>>,
}

impl LiveCluster {
    /// Starts or resumes the cluster in `path`, and returns when it is ready. A refusal changes no object, and makes
    /// no folder. Without a `port` it takes the one that it had before, or else any. `context` names its kubeconfig's.
    pub async fn start(
        path: &Path,
        storage: Storage,
        port: Option<u16>,
        context: &str,
        settings: &Settings,
    ) -> Result<Self, StartError> {
        twin::check(settings, false)?;
        if local::are_asked_for(settings) {
            local::check(settings).map_err(StartError::LocalNodes)?;
        }
        files::refuse_foreign(path)?;
        if let Ok(flags) = std::fs::read_to_string(path.join(files::ETCD)) {
            return Err(StartError::OtherStore { path: path.into(), flags: flags.trim().into() });
        }
        let world = World::real();
        let existing = DataFolder::exists(path).then(|| open(&world, path, storage)).transpose()?;
        let last_port = existing.as_ref().and_then(|(folder, _)| folder.read(files::PORT).ok()??.trim().parse().ok());
        let (listener, port) = listen(Ipv4Addr::LOCALHOST.into(), port, last_port).await?;
        Cluster::rehearse(existing.as_ref().map(|(_, store)| store), settings).await?;

        let (folder, store) = existing.map_or_else(|| open(&world, path, storage), Ok)?;
        let pki = keys::read_or_make(&folder)?;
        let (containers, (sender, from_pods)) = (local::Containers::open(path)?, oneshot::channel());
        let outside = Outside {
            signer: Some(Arc::new(Tokens::new(&pki)?)),
            transport: Some(Arc::new(Outbound::default())),
            ..Outside::default()
        };
        let (authority, local) = (Some(pki.authority.certificate.clone()), Some(containers.supplier(settings, sender)));
        let surroundings = Surroundings { outside, authority, local, disk_folders: containers.disk_folders(&world) };
        let mut cluster = Cluster::start(&world.part("first"), store, settings, surroundings).await?;
        let server = containers.offer_images(Server::new(cluster.api().clone(), &pki).with_limits(settings.limits));
        if settings.controllers {
            coracle_server::signer::start(&Context::new(cluster.api(), "kube-controller-manager"), &pki)?;
        }

        let url = format!("https://127.0.0.1:{port}");
        folder.write(files::PORT, &format!("{port}\n"))?;
        folder.write(files::KUBECONFIG, &kubeconfig::for_admin(context, &url, &pki))?;
        settle(&world).await;
        let lack = cluster.local.as_ref().and_then(|supply| supply.peek()?.as_ref().err().cloned());
        if let Some(lack) = lack.clone().filter(|_| local::are_asked_for(settings)) {
            Self { cluster, url, folder, controls: None }.stop().await;
            return Err(StartError::LocalNodes(lack));
        }
        cluster.warnings.extend(lack.map(String::from));
        let gate = server.listen(listener, &pki)?;
        world.spawn(serve_pods(gate.clone(), from_pods));
        let controls = Some(Controls::attach(&cluster, gate, settings, pki, containers));
        Ok(Self { cluster, url, folder, controls })
    }

    /// The containers of local nodes go on running. The folder is still locked, for a caller who would [`local::sweep`].
    pub async fn stop(self) -> DataFolder {
        self.cluster.world().stop().await;
        if let Some(etcd) = self.cluster.api().etcd() {
            etcd.resign().await;
        }
        let _ = std::fs::remove_file(self.folder.path().join(files::PID));
        self.folder
    }
}

pub(crate) async fn settle(world: &World) {
    tokio::select! {
        biased;
        () = world.settle() => {}
        () = world.sleep(LONGEST_SETTLING) => {}
    }
}

/// The listener comes with the first local group, if there ever is one.
async fn serve_pods(gate: Gate, listener: oneshot::Receiver<std::net::TcpListener>) {
    match listener.await.map(TcpListener::from_std) {
        Ok(Ok(listener)) => gate.serve(listener).await,
        Ok(Err(error)) => tracing::error!(%error, "pods cannot reach the API"),
        Err(_) => {}
    }
}

fn open(world: &World, path: &Path, storage: Storage) -> Result<(DataFolder, Store), StartError> {
    let folder = DataFolder::open(path)?;
    folder.write(files::PID, &format!("{}\n", std::process::id()))?;
    let store = match storage {
        Storage::Sqlite => Store::on_sqlite(world, &path.join(files::DATABASE))?,
        Storage::Memory => Store::in_memory(world),
    };
    Ok((folder, store))
}

/// Returns the port too.
async fn listen(ip: IpAddr, required: Option<u16>, preferred: Option<u16>) -> Result<(TcpListener, u16), StartError> {
    let bind = async |port| {
        let address = SocketAddr::new(ip, port);
        let bound = TcpListener::bind(address).await.and_then(|it| it.local_addr().map(|own| (it, own.port())));
        bound.map_err(|cause| StartError::Listen { address, cause })
    };
    match bind(required.or(preferred).unwrap_or(0)).await {
        Err(_) if required.is_none() => bind(0).await,
        outcome => outcome,
    }
}
