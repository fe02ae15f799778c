//! A cluster in real time, with a folder and a server.

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::Outside;
use coracle_model::World;
use coracle_reconcile::Context;
use coracle_server::{Outbound, Pki, Server, Tokens};
use coracle_store::{DataFolder, Store};
use tokio::net::TcpListener;

use crate::{Cluster, Settings, StartError, Surroundings, files, kubeconfig};

/// How long start-up waits for the first work, such as a large manifest's, to be done.
const LONGEST_SETTLING: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Sqlite,
    Memory,
}

pub struct LiveCluster {
    pub cluster: Cluster,
    pub port: u16,
    folder: DataFolder,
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
        let world = World::real();
        let existing = DataFolder::exists(path).then(|| open(&world, path, storage)).transpose()?;
        if let Some(foreign) =
            files::ALL.iter().map(|name| path.join(name)).find(|file| existing.is_none() && file.exists())
        {
            return Err(StartError::ForeignFile(foreign));
        }
        let last_port = existing.as_ref().and_then(|(folder, _)| folder.read(files::PORT).ok()??.trim().parse().ok());
        let listener = listen(port, last_port).await?;
        Cluster::rehearse(existing.as_ref().map(|(_, store)| store), settings).await?;

        let (folder, store) = existing.map_or_else(|| open(&world, path, storage), Ok)?;
        let pki = keys(&folder)?;
        #[cfg(all(target_os = "linux", feature = "containers"))]
        let images = coracle_containers::images::Images::open(&path.join(files::IMAGES))?;
        let outside = Outside {
            signer: Some(Arc::new(Tokens::new(&pki)?)),
            transport: Some(Arc::new(Outbound::default())),
            ..Outside::default()
        };
        let surroundings = Surroundings { outside, authority: Some(pki.authority.certificate.clone()), local: None };
        let cluster = Cluster::start(&world, store, settings, surroundings).await?;
        let server = Server::new(cluster.api().clone(), &pki);
        #[cfg(all(target_os = "linux", feature = "containers"))]
        let server = server.with_images(Arc::new(crate::images::Served(images)));
        if settings.controllers {
            coracle_server::signer::start(&Context::new(cluster.api(), "kube-controller-manager"), &pki)?;
        }

        let port = listener.local_addr().map_err(|cause| StartError::Listen { port: 0, cause })?.port();
        folder.write(files::PORT, &format!("{port}\n"))?;
        folder.write(files::KUBECONFIG, &kubeconfig::for_admin(context, port, &pki))?;
        tokio::select! {
            biased;
            () = world.settle() => {}
            () = world.sleep(LONGEST_SETTLING) => {}
        }
        server.listen(listener, &pki)?;
        Ok(Self { cluster, port, folder })
    }

    pub async fn stop(self) {
        self.cluster.world().stop().await;
        let _ = std::fs::remove_file(self.folder.path().join(files::PID));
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

async fn listen(required: Option<u16>, preferred: Option<u16>) -> Result<TcpListener, StartError> {
    let bind = async |port| {
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|cause| StartError::Listen { port, cause })
    };
    match bind(required.or(preferred).unwrap_or(0)).await {
        Err(_) if required.is_none() => bind(0).await,
        outcome => outcome,
    }
}

fn keys(folder: &DataFolder) -> Result<Pki, StartError> {
    if let Some(text) = folder.read(files::KEYS)? {
        return Ok(serde_json::from_str(&text)?);
    }
    let pki = Pki::generate()?;
    folder.write(files::KEYS, &serde_json::to_string(&pki)?)?;
    Ok(pki)
}
