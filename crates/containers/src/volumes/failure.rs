//! Why a volume is not ready, in a kubelet's words.

use std::io;

use coracle_api::ApiError;
use coracle_model::Text;

use crate::csi::Setback;
use crate::pod_files::downward::FieldError;
use crate::pod_files::references::ReferenceError;

#[derive(Debug, thiserror::Error)]
pub enum MountFailure {
    #[error("{} failed for volume {name:?} : {cause}", cause.step())]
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
    #[error("PVC is not bound")]
    NotBound,
    #[error("path {0:?} does not exist")]
    NoSuchPath(String),
    #[error("its volumeMode is Block, but it is not a block device")]
    NoDevice,
    #[error("volume {volume} has volumeMode {mode}, but is specified in {list}")]
    WrongMode { volume: Text, mode: &'static str, list: &'static str },
    #[error(transparent)]
    Driver(#[from] Setback),
    #[error("{cause}")]
    OfClaim { volume: Text, cause: Box<VolumeError> },
    #[error("the pod has been torn down")]
    TornDown,
    #[error(transparent)]
    Files(#[from] io::Error),
}

impl MountFailure {
    /// A claim's volume goes by the name of the PersistentVolume, and not by the one that it has in the pod.
    pub(super) fn of(name: &Text, cause: VolumeError) -> Self {
        match cause {
            VolumeError::OfClaim { volume, cause } => Self::Volume { name: volume, cause: *cause },
            cause => Self::Volume { name: name.clone(), cause },
        }
    }
}

impl VolumeError {
    fn step(&self) -> &'static str {
        match self {
            Self::Driver(setback) => setback.step,
            Self::NoSuchPath(_) => "MountVolume.NewMounter initialization",
            Self::NoDevice => "MapVolume.SetUpDevice",
            _ => "MountVolume.SetUp",
        }
    }
}
