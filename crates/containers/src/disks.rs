//! The folders of the standard driver's disks. They lie apart from their nodes, and so outlast them.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;

use coracle_model::World;
use coracle_node::runtime::Folders;
use futures_util::future::BoxFuture;

use crate::mounts::remove_tree;
use crate::volumes::file_name;

#[derive(Clone)]
pub struct Disks {
    pub root: PathBuf,
    pub world: World,
}

impl Disks {
    /// No handle, whoever wrote it, names anything outside the root.
    pub(crate) fn path(&self, disk: &str) -> io::Result<PathBuf> {
        Ok(self.root.join(file_name(disk)?))
    }

    /// Any user of a container may write to it, and no user of the machine can reach it.
    pub(crate) fn create(&self, disk: &str) -> io::Result<()> {
        let path = self.path(disk)?;
        if path.symlink_metadata().is_ok() {
            return Ok(());
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.root)?;
        // It gets its name last, so that a crash leaves none with the wrong mode.
        let draft = tempfile::Builder::new().prefix(".draft").tempdir_in(&self.root)?;
        fs::set_permissions(&draft, Permissions::from_mode(0o777))?;
        fs::rename(&draft, path)?;
        File::open(&self.root)?.sync_all()
    }

    fn in_background(&self, disk: &str, work: fn(&Self, &str) -> io::Result<()>) -> BoxFuture<'static, io::Result<()>> {
        let (disks, disk) = (self.clone(), disk.to_owned());
        Box::pin(async move {
            let _unsettled = disks.world.hold();
            crate::blocking(move || work(&disks, &disk)).await
        })
    }
}

impl Folders for Disks {
    fn make(&self, disk: &str) -> BoxFuture<'static, io::Result<()>> {
        self.in_background(disk, Self::create)
    }

    fn delete(&self, disk: &str) -> BoxFuture<'static, io::Result<()>> {
        self.in_background(disk, |disks, disk| disks.path(disk).map_or(Ok(()), |path| remove_tree(&path)))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::pod_files::tests::names_in;

    #[tokio::test]
    async fn deleting_a_disk_removes_its_own_folder_and_nothing_else() {
        let ground = tempfile::tempdir().unwrap();
        let (disks, kept) =
            (Disks { root: ground.path().join("disks"), world: World::real() }, ground.path().join("kept"));
        fs::create_dir(&kept).unwrap();
        fs::write(kept.join("file"), "data").unwrap();
        for disk in ["a", "b", "a"] {
            disks.make(disk).await.unwrap();
        }
        symlink(&kept, disks.root.join("a/link")).unwrap();
        symlink(&kept, disks.root.join("c")).unwrap();
        for disk in ["a", "a", "c", "../kept", kept.to_str().unwrap(), "..", ".", ""] {
            disks.delete(disk).await.unwrap();
        }
        assert_eq!([names_in(&disks.root), names_in(&kept)], [["b"], ["file"]]);
        assert!(disks.make("../new").await.is_err());
    }
}
