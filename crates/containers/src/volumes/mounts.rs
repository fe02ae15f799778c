//! What a container mounts of its pod's volumes, and where.

use std::io;
use std::path::{Component, Path, PathBuf};

use coracle_model::Text;

use super::kind::Kind;
use super::{Volumes, layout, sub_path};
use crate::engine::{Device, Propagation};
use crate::environment::Environment;
use crate::mounts::table;
use crate::pod_files::spec::{Container, Pod, VolumeMount};
use crate::pod_files::{ConfigError, Prepared};

/// A recursive bind mount.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub source: PathBuf,
    /// In the container: absolute, with no `..`.
    pub destination: PathBuf,
    pub access: Access,
    pub propagation: Propagation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    ReadWrite,
    /// The mounts below it stay as they are.
    ReadOnly,
    RecursivelyReadOnly,
}

impl Mount {
    pub(crate) fn new(source: PathBuf, destination: &str, access: Access) -> Self {
        let mut clean = PathBuf::from("/");
        for part in Path::new(destination).components() {
            match part {
                Component::Normal(name) => clean.push(name),
                Component::ParentDir => drop(clean.pop()),
                _ => {}
            }
        }
        Self { source, destination: clean, access, propagation: Propagation::None }
    }
}

impl Volumes {
    pub fn mount_into(
        &self,
        pod: &Pod,
        container: &Container,
        environment: &mut Environment,
        prepared: &mut Prepared,
    ) -> Result<(), ConfigError> {
        let tenant = self.tenant(&pod.object.meta.uid).ok_or_else(|| io::Error::other("the pod is not set up"))?;
        let made = |volume: &Text| {
            let absent = || ConfigError::NoSuchVolume { volume: volume.clone(), container: container.name.clone() };
            tenant.state.lock().made.get(volume).map(|made| (made.path.clone(), made.is_read_only)).ok_or_else(absent)
        };
        let mut projections = Vec::new();
        for (index, wanted) in container.volume_mounts.iter().enumerate() {
            let (volume, container) = (wanted.name.clone(), container.name.clone());
            let kind = pod.volume(&volume).and_then(|volume| Kind::of(volume).ok());
            let ((path, is_read_only), is_projection) = (made(&volume)?, matches!(kind, Some(Kind::Projection(_))));
            let mut mount = Mount::new(path.clone(), &wanted.mount_path, access(wanted, is_read_only));
            mount.propagation = propagation(wanted, &path)?;
            if let Some(part) = part(wanted, environment)? {
                mount.source = layout::sub_path(&tenant.folder, &volume, &container, index)?;
                // No update takes a file away between its opening and its binding. Other volumes may hang.
                let _unchanging = is_projection.then(|| tenant.state.lock());
                let bound = sub_path::bind(&path, &part, &mount.source);
                bound.map_err(|cause| ConfigError::SubPath { volume, container, cause })?;
            } else if is_projection {
                projections.push(mount.clone());
            }
            if matches!(kind, Some(Kind::EmptyDir(source)) if source.medium.is_empty() && !source.size_limit.is_zero())
            {
                let message = format!("The sizeLimit of volume {:?} is not enforced, as it is on disk", wanted.name);
                prepared.warnings.push(("SizeLimitNotEnforced", message));
            }
            prepared.mounts.push(mount);
        }
        for VolumeMount { name, mount_path, .. } in &container.volume_devices {
            let (source, read_only) = made(name)?;
            prepared.devices.push(Device { source, target: mount_path.clone(), read_only });
        }
        let _unchanging = tenant.state.lock();
        Ok(projections.iter().try_for_each(|outer| make_room(outer, &prepared.mounts))?)
    }
}

fn access(wanted: &VolumeMount, is_read_only: bool) -> Access {
    match wanted.recursive_read_only.as_str() {
        "Enabled" | "IfPossible" => Access::RecursivelyReadOnly,
        _ if wanted.read_only || is_read_only => Access::ReadOnly,
        _ => Access::ReadWrite,
    }
}

fn propagation(wanted: &VolumeMount, path: &Path) -> Result<Propagation, ConfigError> {
    let (propagation, needed) = match wanted.mount_propagation.as_str() {
        "HostToContainer" => (Propagation::HostToContainer, "shared or slave"),
        "Bidirectional" => (Propagation::Bidirectional, "shared"),
        _ => return Ok(Propagation::None),
    };
    match table::holding(&table::read()?, &path.canonicalize()?) {
        Some(mount) if mount.shared || mount.slave && propagation == Propagation::HostToContainer => Ok(propagation),
        _ => Err(ConfigError::NotShared { path: path.into(), needed }),
    }
}

/// Nothing for the whole volume.
fn part(wanted: &VolumeMount, environment: &mut Environment) -> Result<Option<PathBuf>, ConfigError> {
    let path = match wanted.sub_path_expr.as_str() {
        "" => wanted.sub_path.clone(),
        expression => environment.expand_strictly(expression)?,
    };
    if path.starts_with('/') {
        Err(ConfigError::AbsoluteSubPath(path))
    } else if path.split('/').any(|name| name == "..") {
        Err(ConfigError::ClimbingSubPath(path))
    } else {
        Ok((!path.is_empty()).then(|| path.into()))
    }
}

/// The runtime cannot make mount points in `outer`, which it has mounted read-only. No container writes there either.
fn make_room(outer: &Mount, mounts: &[Mount]) -> io::Result<()> {
    for inner in mounts {
        if let Ok(rest) = inner.destination.strip_prefix(&outer.destination)
            && !outer.source.join(rest).exists()
        {
            sub_path::create_mount_point(&outer.source.join(rest), inner.source.is_dir())?;
        }
    }
    Ok(())
}
