//! What a cluster's folder holds.

use std::io;
use std::path::Path;

pub use coracle_store::DataFolder;

use crate::StartError;

pub const DATABASE: &str = "state.db";
/// Only for a server on etcd: the flags that say where its objects are.
pub const ETCD: &str = "etcd-flags";
/// A folder.
pub const IMAGES: &str = "images";
pub const KEYS: &str = "keys.json";
pub const KUBECONFIG: &str = "kubeconfig";
/// A folder.
pub const LOCAL_NODES: &str = "local-nodes";
pub const LOG: &str = "log";
pub const PID: &str = "pid";
pub const PORT: &str = "port";

/// Every name that coracle writes there.
pub(crate) const ALL: [&str; 15] = [
    ETCD,
    IMAGES,
    LOCAL_NODES,
    DATABASE,
    "state.db-wal",
    "state.db-journal",
    "state.new",
    "state.revision",
    KEYS,
    KUBECONFIG,
    LOG,
    PID,
    PORT,
    "format",
    "lock",
];

/// A folder that holds no cluster must hold none of those names.
pub(crate) fn refuse_foreign(folder: &Path) -> Result<(), StartError> {
    let foreign = ALL.iter().map(|name| folder.join(name)).find(|file| file.exists());
    foreign.filter(|_| !DataFolder::exists(folder)).map_or(Ok(()), |file| Err(StartError::ForeignFile(file)))
}

/// Removes a stopped cluster's files and, unless it holds others, its folder.
pub fn remove(folder: &Path) -> io::Result<()> {
    let ignoring = |harmless, outcome: io::Result<()>| {
        outcome.or_else(|error| if error.kind() == harmless { Ok(()) } else { Err(error) })
    };
    for name in ALL {
        let outcome = match name {
            IMAGES => std::fs::remove_dir_all(folder.join(name)),
            LOCAL_NODES => crate::local::remove(folder),
            _ => std::fs::remove_file(folder.join(name)),
        };
        ignoring(io::ErrorKind::NotFound, outcome)?;
    }
    ignoring(io::ErrorKind::DirectoryNotEmpty, std::fs::remove_dir(folder.canonicalize()?))
}
