//! A cluster's data folder: its format version, and the lock that keeps a second server out.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Raise it, with a migration, whenever what an older release stored would be misread.
const FORMAT: u32 = 2;

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("{0} is already in use by another coracle server")]
    Locked(PathBuf),
    #[error("{path} has data format {found}, newer than the {FORMAT} that this coracle reads: upgrade coracle")]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("{path} should hold the number of a data format, but holds {found:?}")]
    UnknownFormat { path: PathBuf, found: String },
    #[error("cannot use {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
}

/// Locked for as long as this lives, or until the process dies.
#[derive(Debug)]
pub struct DataFolder {
    path: PathBuf,
    _lock: File,
}

impl DataFolder {
    /// Creates the folder if it is missing.
    pub fn open(path: &Path) -> Result<Self, FolderError> {
        let failed = |cause| FolderError::Io { path: path.to_owned(), cause };
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed)?;
        let lock = File::options().create(true).append(true).open(path.join("lock")).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(FolderError::Locked(path.to_owned())),
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
        }
        let folder = Self { path: path.to_owned(), _lock: lock };
        folder.check_format()?;
        Ok(folder)
    }

    /// Whether a server has ever opened the folder at `path`.
    pub fn exists(path: &Path) -> bool {
        path.join("format").is_file() && path.join("lock").is_file()
    }

    /// Whether a server holds the folder at `path`.
    pub fn is_locked(path: &Path) -> bool {
        File::open(path.join("lock")).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    fn check_format(&self) -> Result<(), FolderError> {
        let Some(text) = self.read("format")? else { return self.write("format", &format!("{FORMAT}\n")) };
        match text.trim().parse() {
            Ok(FORMAT) => Ok(()),
            // The database gets its checksums when it is opened.
            Ok(1) => self.write("format", &format!("{FORMAT}\n")),
            Ok(found) if found > FORMAT => Err(FolderError::NewerFormat { path: self.path.clone(), found }),
            _ => Err(FolderError::UnknownFormat { path: self.path.join("format"), found: text }),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The text of a file in the folder, if it exists.
    pub fn read(&self, name: &str) -> Result<Option<String>, FolderError> {
        let path = self.path.join(name);
        match fs::read_to_string(&path) {
            Ok(text) => Ok(Some(text)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(FolderError::Io { path, cause }),
        }
    }

    /// Replaces a file in one step, so that a crash leaves the old or the new. Only its owner can read it.
    pub fn write(&self, name: &str, text: &str) -> Result<(), FolderError> {
        let (path, draft) = (self.path.join(name), self.path.join(format!("{name}.new")));
        let write = || {
            let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(text.as_bytes())?;
            file.sync_data()?;
            fs::rename(&draft, &path)
        };
        write().inspect_err(|_| drop(fs::remove_file(&draft))).map_err(|cause| FolderError::Io { path, cause })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_server_is_refused_until_the_first_has_gone() {
        let dir = tempfile::tempdir().unwrap();
        let first = DataFolder::open(dir.path()).unwrap();
        assert!(DataFolder::is_locked(dir.path()));
        assert!(matches!(DataFolder::open(dir.path()), Err(FolderError::Locked(_))));
        drop(first);
        assert!(!DataFolder::is_locked(dir.path()));
        DataFolder::open(dir.path()).unwrap();
    }

    #[test]
    fn a_newer_format_is_refused_and_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("format"), "3\n").unwrap();
        assert!(matches!(DataFolder::open(dir.path()), Err(FolderError::NewerFormat { found: 3, .. })));
        assert_eq!(fs::read_to_string(dir.path().join("format")).unwrap(), "3\n");
    }
}
