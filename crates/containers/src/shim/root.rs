//! Mounts a container's image and readies its volumes, in a mount namespace that the host does not see.
//!
//! Paths are relative to the container's folder. That keeps overlayfs's options short, and free of separators.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::fs::{CWD, FileType, fstat};
use rustix::mount::{MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags};
use rustix::mount::{mount, mount_change, move_mount, open_tree};
use rustix::thread::UnshareFlags;

use crate::engine::error::{Result, Step};
use crate::engine::{Mount, Propagation, syscalls};

pub const FOLDER: &str = "rootfs";
/// A tmpfs, with links to the layers and with the volumes.
const STAGE: &str = "s";

/// Where the runtime finds a volume.
pub fn staged(index: usize) -> String {
    format!("{STAGE}/volume-{index}")
}

/// Gives this process a mount namespace from which nothing reaches the host.
pub fn leave_host() -> Result<()> {
    syscalls::unshare(UnshareFlags::NEWNS).step("make a mount namespace")?;
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
        .step("detach from the host's mounts")
}

/// Gives the root folder.
pub fn assemble(layers: &[PathBuf], volumes: &[Mount]) -> Result<File> {
    // Copied first, while a copy can still be a peer of the host's mount.
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let mounting = |volume: &Mount| format!("mount {} at {}", volume.source.display(), volume.target);
    let trees = volumes.iter().map(|volume| open_tree(CWD, &volume.source, flags).step(mounting(volume)));
    let trees = trees.collect::<Result<Vec<_>>>()?;
    leave_host()?;
    [STAGE, FOLDER, "upper", "work"].into_iter().try_for_each(fs::create_dir).step("make the container's folders")?;
    mount("tmpfs", STAGE, "tmpfs", MountFlags::empty(), None).step("mount a tmpfs")?;
    for (index, (volume, tree)) in volumes.iter().zip(trees).enumerate() {
        stage(&tree, &staged(index), volume.propagation).step(mounting(volume))?;
    }
    overlay(layers).step("mount the image's layers with overlayfs")
}

/// The runtime's bind mount inherits the propagation, which libcontainer would not set.
fn stage(tree: &OwnedFd, path: &str, propagation: Propagation) -> io::Result<()> {
    match FileType::from_raw_mode(fstat(tree)?.st_mode) {
        FileType::Directory => fs::create_dir(path)?,
        _ => fs::write(path, "")?,
    }
    move_mount(tree, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    let change = match propagation {
        Propagation::None => MountPropagationFlags::PRIVATE,
        Propagation::HostToContainer => MountPropagationFlags::DOWNSTREAM,
        Propagation::Bidirectional => MountPropagationFlags::SHARED,
    };
    Ok(mount_change(path, change | MountPropagationFlags::REC)?)
}

fn overlay(layers: &[PathBuf]) -> io::Result<File> {
    // The kernel refuses a layer that comes twice. Its higher place hides the lower one anyway.
    let mut seen = BTreeSet::new();
    let mut lower = Vec::new();
    for layer in layers.iter().rev().filter(|layer| seen.insert(*layer)) {
        let link = format!("{STAGE}/{}", lower.len());
        std::os::unix::fs::symlink(layer, &link)?;
        lower.push(link);
    }
    if lower.is_empty() {
        lower.push(format!("{STAGE}/empty"));
        lower.iter().try_for_each(fs::create_dir)?;
    }
    // `volatile` spares the end of every container a sync of the whole disk.
    let options = CString::new(format!("lowerdir={},upperdir=upper,workdir=work,index=off,volatile", lower.join(":")))?;
    if options.count_bytes() >= 4096 {
        return Err(io::Error::other("there are too many"));
    }
    mount("overlay", FOLDER, "overlay", MountFlags::empty(), &*options)?;
    File::open(FOLDER)
}
