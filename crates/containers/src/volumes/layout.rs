//! Where things lie in a node's folder, which is laid out as `/var/lib/kubelet` is.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::mounts;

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

    /// Nor this.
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
    Ok(pod.join("volume-subpaths").join(file_name(volume)?).join(file_name(container)?).join(index.to_string()))
}

pub fn file_name(name: &str) -> io::Result<&str> {
    if matches!(name, "" | "." | "..") || name.contains('/') {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("{name:?} cannot name a folder")));
    }
    Ok(name)
}
