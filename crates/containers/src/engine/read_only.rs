//! Files of the machine that a container may get hold of, and must not change.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::CWD;
use rustix::mount::{OpenTreeFlags, open_tree};

use super::syscalls;
use crate::mounts::path_of;

/// A read-only mount of one file, which is attached nowhere.
pub struct ReadOnlyFile(OwnedFd);

impl ReadOnlyFile {
    pub fn new(file: &Path) -> io::Result<Self> {
        let mount = open_tree(CWD, file, OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC)?;
        syscalls::make_mount_read_only(mount.as_fd()).map(|()| Self(mount))
    }

    pub fn path(&self) -> String {
        path_of(&self.0)
    }
}
