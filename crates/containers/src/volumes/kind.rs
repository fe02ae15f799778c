//! The kinds of volume that local nodes serve.

use std::slice;

use super::VolumeError;
use super::projection::Projection;
use super::scratch::Medium;
use crate::csi;
use crate::pod_files::spec::{EmptyDir, HostPath, Volume};

/// Each ends as a path on the machine, and that is all that mounts and subPaths know of it.
pub enum Kind<'a> {
    /// Files that are made from objects. Containers can only read them.
    Projection(Projection<'a>),
    EmptyDir(&'a EmptyDir),
    HostPath(&'a HostPath),
    /// The PersistentVolume of a claim, which may be the pod's own.
    Claimed,
    Inline(&'a csi::Source),
}

impl<'a> Kind<'a> {
    pub fn of(volume: &'a Volume) -> Result<Self, VolumeError> {
        let (alone, memory) = (slice::from_ref(volume), Medium::Memory { bytes: None });
        let (plugin, medium, parts, default_mode) = match volume {
            Volume { empty_dir: Some(source), .. } => return Ok(Self::EmptyDir(source)),
            Volume { host_path: Some(source), .. } => return Ok(Self::HostPath(source)),
            Volume { persistent_volume_claim: Some(_), .. } | Volume { ephemeral: Some(_), .. } => {
                return Ok(Self::Claimed);
            }
            Volume { csi: Some(source), .. } => return Ok(Self::Inline(source)),
            Volume { config_map: Some(source), .. } => ("configmap", Medium::Disk, alone, source.default_mode),
            Volume { secret: Some(source), .. } => ("secret", memory, alone, source.default_mode),
            Volume { downward_api: Some(source), .. } => ("downward-api", memory, alone, source.default_mode),
            Volume { projected: Some(source), .. } => ("projected", memory, &source.sources[..], source.default_mode),
            _ => return Err(VolumeError::UnsupportedKind(volume.others.keys().next().cloned().unwrap_or_default())),
        };
        match parts.iter().find_map(|part| part.others.keys().next()) {
            Some(other) => Err(VolumeError::UnsupportedKind(other.clone())),
            None => Ok(Self::Projection(Projection { plugin, medium, parts, mode: default_mode.unwrap_or(0o644) })),
        }
    }
}
