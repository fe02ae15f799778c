//! The server's own mounts: making them, and removing them without harm to the machine's.

mod removal;
pub(crate) mod table;

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

pub use removal::{remove_tree, unmount_under};
use rustix::fs::{AtFlags, CWD, StatVfsMountFlags, StatxAttributes, StatxFlags, statvfs, statx};
use rustix::mount::{MountFlags, MountPropagationFlags, mount_bind, mount_change};

/// Names the very file that is open, whatever has become of its path.
pub(crate) fn path_of(file: impl AsFd) -> String {
    format!("/proc/thread-self/fd/{}", file.as_fd().as_raw_fd())
}

pub(crate) fn is_mount_point(path: &Path) -> io::Result<bool> {
    let status = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())?;
    Ok(status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// Makes a folder a mount of its own. What is then mounted under it is not copied to other namespaces, and goes with it
/// in one call.
pub(crate) fn enclose(folder: &Path) -> io::Result<()> {
    if !is_mount_point(folder)? {
        mount_bind(folder, folder)?;
        // As a peer of the mount that it covers, it would have each mount below it made twice.
        mount_change(folder, MountPropagationFlags::PRIVATE)?;
    }
    Ok(())
}

/// Makes a folder a shared mount, whatever the machine's own mounts are.
pub(crate) fn share(folder: &Path) -> io::Result<()> {
    enclose(folder)?;
    Ok(mount_change(folder, MountPropagationFlags::SHARED)?)
}

/// What the mount of `path` forbids, with the name of each flag. A bind mount that is remounted keeps none by itself.
pub(crate) fn restrictions(path: &Path) -> io::Result<Vec<(&'static str, MountFlags)>> {
    let present = statvfs(path)?.f_flag;
    let all = [
        (StatVfsMountFlags::RDONLY, "ro", MountFlags::RDONLY),
        (StatVfsMountFlags::NODEV, "nodev", MountFlags::NODEV),
        (StatVfsMountFlags::NOEXEC, "noexec", MountFlags::NOEXEC),
        (StatVfsMountFlags::NOSUID, "nosuid", MountFlags::NOSUID),
    ];
    Ok(all.into_iter().filter(|(flag, ..)| present.contains(*flag)).map(|(_, name, flag)| (name, flag)).collect())
}
