//! Mount points, and whether what is mounted under them reaches containers and comes back.

use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
use rustix::mount::{MountPropagationFlags, mount_bind, mount_change};

/// Names the very file that is open, whatever has become of its path.
pub fn path_of(file: impl AsFd) -> String {
    format!("/proc/thread-self/fd/{}", file.as_fd().as_raw_fd())
}

pub fn is_mount_point(path: &Path) -> io::Result<bool> {
    let status = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())?;
    if !status.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT) {
        return Err(io::Error::new(io::ErrorKind::Unsupported, "volumes need Linux 5.8 or later"));
    }
    Ok(status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// Makes a folder a shared mount, whatever the machine's own mounts are.
pub fn share(folder: &Path) -> io::Result<()> {
    if !is_mount_point(folder)? {
        mount_bind(folder, folder)?;
        // As a peer of the mount that it covers, it would have each mount below it made twice.
        mount_change(folder, MountPropagationFlags::PRIVATE)?;
    }
    Ok(mount_change(folder, MountPropagationFlags::SHARED)?)
}

/// Whether the mount that `path` lies on has one of these tags, such as `shared:`.
pub fn has_tag(path: &Path, tags: &[&str]) -> io::Result<bool> {
    let id = statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID)?.stx_mnt_id.to_string();
    let table = fs::read("/proc/thread-self/mountinfo")?;
    let table = String::from_utf8_lossy(&table);
    let line = table.lines().find(|line| line.split(' ').next() == Some(&id)).unwrap_or_default();
    let mut own = line.split(' ').skip(6).take_while(|field| *field != "-");
    Ok(own.any(|field| tags.iter().any(|tag| field.starts_with(tag))))
}
