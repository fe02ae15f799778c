//! Where things lie in a node's folder, which is laid out as `/var/lib/kubelet` is.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::mounts;

/// In a pod's folder.
pub const SUB_PATHS: &str = "volume-subpaths";

#[derive(Clone)]
pub struct Layout(Arc<Path>);

impl Layout {
    pub fn new(root: &Path) -> Self {
        Self(root.into())
    }

    pub fn node(&self, node: &str) -> PathBuf {
        self.0.join(node).join("kubelet")
    }

    pub fn pods(&self, node: &str) -> PathBuf {
        self.node(node).join("pods")
    }

    pub fn pod(&self, node: &str, uid: &str) -> io::Result<PathBuf> {
        Ok(self.pods(file_name(node)?).join(file_name(uid)?))
    }

    /// Not to be called twice at once.
    pub fn create_node(&self, node: &str) -> io::Result<()> {
        // Volumes are open to every user of a container, and must not be to those of the machine.
        DirBuilder::new().recursive(true).mode(0o750).create(self.pods(file_name(node)?))?;
        mounts::share(&self.node(node))
    }

    pub fn remove_node(&self, node: &str) -> io::Result<()> {
        let folder = self.node(file_name(node)?);
        mounts::unmount_under(&folder)?;
        ["pods", "plugins_registry", "plugins/kubernetes.io"]
            .iter()
            .try_for_each(|own| mounts::remove_tree(&folder.join(own)))?;
        for if_empty in [folder.join("plugins"), folder, self.0.join(node)] {
            drop(std::fs::remove_dir(if_empty));
        }
        Ok(())
    }

    /// Not to be called twice at once.
    pub fn create_pod(&self, node: &str, uid: &str) -> io::Result<PathBuf> {
        let folder = self.pod(node, uid)?;
        self.create_node(node)?;
        DirBuilder::new().recursive(true).mode(0o750).create(&folder).map(|()| folder)
    }
}

pub fn volume(pod: &Path, plugin: &str, name: &str) -> io::Result<PathBuf> {
    Ok(pod.join(format!("volumes/kubernetes.io~{plugin}")).join(file_name(name)?))
}

/// `index` is the place of the mount among the container's.
pub fn sub_path(pod: &Path, volume: &str, container: &str, index: usize) -> io::Result<PathBuf> {
    Ok(pod.join(SUB_PATHS).join(file_name(volume)?).join(file_name(container)?).join(index.to_string()))
}

pub fn file_name(name: &str) -> io::Result<&str> {
    if matches!(name, "" | "." | "..") || name.contains('/') {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("{name:?} cannot name a folder")));
    }
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod_files::tests::{Ground, names_in};

    #[test]
    fn a_node_leaves_only_what_others_have_put_in_its_folder() {
        let ground = Ground::new();
        let layout = Layout::new(&ground);
        for node in ["plain", "used"] {
            layout.create_pod(node, "uid").unwrap();
            std::fs::create_dir_all(layout.node(node).join("plugins/kubernetes.io/csi")).unwrap();
        }
        std::fs::write(layout.node("used").join("data"), "rows").unwrap();
        ["plain", "used", "used"].into_iter().try_for_each(|node| layout.remove_node(node)).unwrap();
        assert_eq!([names_in(&ground), names_in(&layout.node("used"))], [["used"], ["data"]]);
    }
}
