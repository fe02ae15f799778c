//! What stands for images and local nodes in a build that has no containers.

use std::io;
use std::net::TcpListener;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use coracle_fleet::Folders;
use coracle_model::{Text, World};
use coracle_server::Server;
use tokio::sync::oneshot;

use super::{Supplier, none, unable};
use crate::{Settings, StartError, files};

pub struct Containers;

pub fn run_shim_if_asked() -> Option<ExitCode> {
    None
}

fn lack() -> Text {
    unable(match cfg!(target_os = "linux") {
        true => "this coracle was built without its feature `containers`",
        false => "they need Linux",
    })
}

pub fn check(_: &Settings) -> Result<(), Text> {
    Err(lack())
}

/// Another build may have left containers there, which this one cannot stop.
pub fn sweep(cluster: &Path) -> io::Result<()> {
    if cluster.join(files::LOCAL_NODES).exists() { Err(io::Error::other(lack().to_string())) } else { Ok(()) }
}

pub fn remove(cluster: &Path) -> io::Result<()> {
    sweep(cluster)
}

impl Containers {
    pub fn open(_: &Path) -> Result<Self, StartError> {
        Ok(Self)
    }

    pub fn offer_images(&self, server: Server) -> Server {
        server
    }

    pub fn disk_folders(&self, _: &World) -> Option<Arc<dyn Folders>> {
        None
    }

    pub fn supplier(&self, _: &Settings, _: oneshot::Sender<TcpListener>) -> Supplier {
        Box::new(|_| none(lack()))
    }
}
