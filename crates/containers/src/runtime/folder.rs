//! The folder that local nodes have in their cluster's, and how all that they have made is undone.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use coracle_model::World;

use super::Error;
use crate::disks::Disks;
use crate::mounts::{enclose, remove_tree, unmount_under};
use crate::{engine, network};

const DISKS: &str = "disks";

/// Its path is absolute. It does not exist until there is a local group.
#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub(super) fn create(&self) -> io::Result<()> {
        self.parts().iter().try_for_each(|part| {
            DirBuilder::new().recursive(true).mode(0o700).create(part)?;
            enclose(part)
        })
    }

    fn parts(&self) -> [PathBuf; 3] {
        [self.engine(), self.network(), self.nodes()]
    }

    pub(super) fn engine(&self) -> PathBuf {
        self.0.join("containers")
    }

    pub(super) fn network(&self) -> PathBuf {
        self.0.join("network")
    }

    pub(super) fn nodes(&self) -> PathBuf {
        self.0.join("nodes")
    }

    pub fn disks(&self, world: &World) -> Disks {
        Disks { root: self.0.join(DISKS), world: world.clone() }
    }

    /// Ends every container, and removes every mount, link, rule and cgroup. Pods' files and disks stay, as over a reboot.
    ///
    /// It blocks, and is for when no server uses the folder, however the last one ended.
    pub fn sweep(&self) -> Result<(), Error> {
        if !self.0.exists() {
            return Ok(());
        }
        // One failure does not keep the rest from going.
        let containers = engine::sweep(&self.engine());
        let mounts = Vec::from_iter(self.parts().iter().chain([&self.0.join(DISKS)]).map(|part| unmount_under(part)));
        let network = network::sweep(&self.network());
        containers?;
        network?;
        Ok(mounts.into_iter().collect::<io::Result<()>>()?)
    }

    /// Comes after [`Self::sweep`].
    pub fn remove(&self) -> io::Result<()> {
        remove_tree(&self.0)
    }
}
