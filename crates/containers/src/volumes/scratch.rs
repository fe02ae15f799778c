//! The empty folder that a pod's own volume starts as, on disk or in memory.

use std::ffi::CString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use coracle_cache::Cache;
use rustix::mount::{MountFlags, mount};

use super::VolumeError;
use crate::mounts;
use crate::pod_files::downward;
use crate::pod_files::spec::{Container, EmptyDir, Pod};

/// What is made in a folder with this bit gets the folder's group.
pub const INHERIT_GROUP: u32 = 0o2000;

#[derive(Clone, Copy)]
pub enum Medium {
    Disk,
    Memory { bytes: Option<i64> },
}

impl Medium {
    /// In memory it holds no more than its own limit, the pod's, or what the node has.
    pub fn of(cache: &Cache, pod: &Pod, source: &EmptyDir) -> Result<Self, VolumeError> {
        match source.medium.as_str() {
            "" => Ok(Self::Disk),
            "Memory" => {
                let of_node = downward::allocatable(cache, pod, "memory").map(|amount| amount.units());
                let limits = [Some(source.size_limit.units()), memory_limit(pod), of_node];
                Ok(Self::Memory { bytes: limits.into_iter().flatten().filter(|bytes| *bytes > 0).min() })
            }
            _ => Err(VolumeError::UnsupportedMedium(source.medium.clone())),
        }
    }
}

/// Nothing if any container is without one.
fn memory_limit(pod: &Pod) -> Option<i64> {
    if let Some(limit) = pod.spec.resources.limits.get("memory") {
        return Some(limit.units());
    }
    let limit = |container: &Container| container.resources.limits.get("memory").map(|limit| limit.units());
    let (mut lasting, mut peak) = (0_i64, 0);
    for container in &pod.spec.init_containers {
        let together = lasting.saturating_add(limit(container)?);
        peak = peak.max(together);
        if container.restart_policy == "Always" {
            lasting = together;
        }
    }
    let lasting = pod.spec.containers.iter().try_fold(lasting, |sum, it| Some(sum.saturating_add(limit(it)?)))?;
    Some(peak.max(lasting))
}

/// One that is there already is left as its containers have it.
pub fn prepare(path: &Path, medium: Medium, pod: &Pod) -> io::Result<()> {
    let group = pod.spec.security_context.fs_group;
    let mode = 0o777 | group.map_or(0, |_| INHERIT_GROUP);
    match medium {
        Medium::Disk if path.try_exists()? => Ok(()),
        Medium::Disk => {
            // It gets its name last, so that a crash leaves none with the wrong mode.
            let draft = path.with_extension("draft");
            fs::create_dir_all(&draft)?;
            chown(&draft, None, group)?;
            fs::set_permissions(&draft, Permissions::from_mode(mode))?;
            fs::rename(draft, path)
        }
        Medium::Memory { bytes } => {
            fs::create_dir_all(path)?;
            if mounts::is_mount_point(path)? {
                return Ok(());
            }
            let mut options = format!("mode={:o}", mode | libc::S_ISVTX);
            options.extend(group.map(|group| format!(",gid={group}")));
            options.extend(bytes.map(|bytes| format!(",size={bytes}")));
            Ok(mount("tmpfs", path, "tmpfs", MountFlags::empty(), CString::new(options)?.as_c_str())?)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod_files::tests::unstored_pod;

    #[test]
    fn a_pods_memory_limit_is_the_most_that_runs_at_once() {
        let limit = |spec: &str| {
            let spec = spec.replace('<', "resources: {limits: {memory: '").replace('>', "'}}");
            memory_limit(&Pod::read(&unstored_pod("web", &spec)))
        };
        assert_eq!(limit("{containers: [{<1>}, {<2>}]}"), Some(3));
        assert_eq!(limit("{containers: [{<1>}, {}]}"), None);
        assert_eq!(limit("{<9>, containers: [{}]}"), Some(9));
        assert_eq!(limit("{initContainers: [{<2>, restartPolicy: Always}, {<5>}], containers: [{<1>}]}"), Some(7));
    }
}
