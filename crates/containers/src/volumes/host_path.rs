//! Volumes that are paths of the machine.

use std::fs::{self, DirBuilder, File, FileType};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use super::VolumeError;
use crate::pod_files::spec::HostPath;

/// Each node has its own.
pub const KUBELET_FOLDER: &str = "/var/lib/kubelet";

/// Where a path that is named on a node really is.
pub fn on_machine(path: &str, node_folder: &Path) -> PathBuf {
    let named = Path::new("/").join(path);
    named.strip_prefix(KUBELET_FOLDER).map_or_else(|_| named.clone(), |rest| node_folder.join(rest))
}

/// Checks the path against its type, having made it if the type says so.
pub fn prepare(source: &HostPath, node_folder: &Path) -> Result<PathBuf, VolumeError> {
    if Path::new(&source.path).components().any(|part| part == Component::ParentDir) {
        return Err(VolumeError::InvalidPath(source.path.clone()));
    }
    let path = on_machine(&source.path, node_folder);
    if fs::metadata(&path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        match source.kind.as_str() {
            // With no type, it is upstream's container runtimes that make the folder.
            "" | "DirectoryOrCreate" => DirBuilder::new().recursive(true).mode(0o755).create(&path)?,
            "FileOrCreate" => drop(File::options().append(true).create(true).mode(0o644).open(&path)?),
            _ => {}
        }
    }
    let (expected, matches): (_, fn(&FileType) -> bool) = match source.kind.as_str() {
        "Directory" | "DirectoryOrCreate" => ("directory", FileType::is_dir),
        "File" | "FileOrCreate" => ("file", FileType::is_file),
        "Socket" => ("socket file", FileType::is_socket),
        "CharDevice" => ("character device", FileType::is_char_device),
        "BlockDevice" => ("block device", FileType::is_block_device),
        _ => ("file of any type", |_| true),
    };
    if !fs::metadata(&path).is_ok_and(|found| matches(&found.file_type())) {
        return Err(VolumeError::HostPathType { path: source.path.clone(), expected });
    }
    Ok(fs::canonicalize(path)?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn each_type_is_checked_and_the_kubelet_folder_is_the_nodes() {
        let node = tempfile::tempdir().unwrap();
        let prepare = |path: &str, kind: &str| {
            let source = HostPath { path: format!("/var//lib/kubelet/{path}"), kind: kind.into() };
            prepare(&source, node.path()).map_err(|error| error.to_string())
        };
        let _socket = UnixListener::bind(node.path().join("socket")).unwrap();
        std::os::unix::fs::symlink("a/b", node.path().join("link")).unwrap();
        for (path, kind, found) in [
            ("", "Directory", ""),
            ("a/b", "DirectoryOrCreate", "a/b"),
            ("link", "Directory", "a/b"),
            ("untyped", "", "untyped"),
            ("a/file", "FileOrCreate", "a/file"),
            ("a/file", "File", "a/file"),
            ("a/file", "", "a/file"),
            ("socket", "Socket", "socket"),
        ] {
            assert_eq!(prepare(path, kind), Ok(node.path().canonicalize().unwrap().join(found)));
        }
        for (path, kind, expected) in [
            ("absent", "Directory", "directory"),
            ("a/file", "DirectoryOrCreate", "directory"),
            ("a", "FileOrCreate", "file"),
            ("a", "Socket", "socket file"),
            ("a/file", "CharDevice", "character device"),
            ("socket", "BlockDevice", "block device"),
        ] {
            let message = format!("hostPath type check failed: /var//lib/kubelet/{path} is not a {expected}");
            assert_eq!(prepare(path, kind), Err(message));
        }
        assert!(prepare("absent/file", "FileOrCreate").is_err() && prepare("a/../a", "Directory").is_err());
    }
}
