//! The socket of a driver or of its registrar, and the calls that it takes.

use std::error::Error as _;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use coracle_model::World;
use http::Uri;
use prost::Message;
use rustix::fs::{Mode, OFlags, open};
use tokio::net::UnixStream;
use tonic::{Code, Request, Status};

use super::messages::{Capabilities, Expand, NodeInfo, Nothing, PluginInfo, Publish, RegistrationStatus, Stage, Undo};
use crate::grpc;
use crate::mounts::path_of;

const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
#[error("{}", grpc::describe(.0))]
pub struct CallError(Status);

impl CallError {
    pub fn code(&self) -> Code {
        self.0.code()
    }

    /// Whether the driver has said that it did not do it. Otherwise it may have, or may yet.
    pub fn is_final(&self) -> bool {
        use Code::{Aborted, Cancelled, DeadlineExceeded, ResourceExhausted, Unavailable};
        self.0.source().is_none()
            && !matches!(self.code(), Aborted | Cancelled | DeadlineExceeded | ResourceExhausted | Unavailable)
    }
}

type Result<T = Nothing> = std::result::Result<T, CallError>;

#[derive(Clone)]
pub struct Socket {
    pub path: PathBuf,
    pub world: World,
}

impl Socket {
    pub async fn plugin_info(&self) -> Result<PluginInfo> {
        self.call("/pluginregistration.Registration/GetInfo", Nothing {}).await
    }

    pub async fn notify(&self, status: RegistrationStatus) -> Result {
        self.call("/pluginregistration.Registration/NotifyRegistrationStatus", status).await
    }

    pub async fn node_info(&self) -> Result<NodeInfo> {
        self.call("/csi.v1.Node/NodeGetInfo", Nothing {}).await
    }

    pub async fn capabilities(&self) -> Result<Capabilities> {
        self.call("/csi.v1.Node/NodeGetCapabilities", Nothing {}).await
    }

    pub async fn stage(&self, request: Stage) -> Result {
        self.call("/csi.v1.Node/NodeStageVolume", request).await
    }

    pub async fn unstage(&self, request: Undo) -> Result {
        self.call("/csi.v1.Node/NodeUnstageVolume", request).await
    }

    pub async fn publish(&self, request: Publish) -> Result {
        self.call("/csi.v1.Node/NodePublishVolume", request).await
    }

    pub async fn unpublish(&self, request: Undo) -> Result {
        self.call("/csi.v1.Node/NodeUnpublishVolume", request).await
    }

    pub async fn expand(&self, request: Expand) -> Result {
        self.call("/csi.v1.Node/NodeExpandVolume", request).await
    }

    async fn call<A: Message + Default + 'static>(
        &self,
        method: &'static str,
        message: impl Message + 'static,
    ) -> Result<A> {
        let mut request = Request::new(message);
        request.set_timeout(TIMEOUT);
        let call = async {
            let stream = self.connect().await.map_err(grpc::unavailable)?;
            Box::pin(grpc::call(stream, Uri::from_static("http://localhost"), method, request)).await
        };
        tokio::select! {
            biased;
            reply = call => reply.map_err(CallError),
            () = self.world.sleep(TIMEOUT) => Err(CallError(Status::deadline_exceeded("context deadline exceeded"))),
        }
    }

    /// In a node's folder, its path is often longer than a socket's address may be.
    async fn connect(&self) -> io::Result<UnixStream> {
        let file = open(&self.path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        UnixStream::connect(path_of(&file)).await
    }
}
