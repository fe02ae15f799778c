//! A cluster in one file: its keys, and its objects at one revision.
//!
//! The file is gzip, whose checksum covers all of it. Inside are lines of JSON: the format, the keys, and a snapshot.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use coracle_model::time::Timestamp;
use coracle_server::Pki;
use coracle_store::DataFolder;
pub use coracle_store::Snapshot;
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

use crate::{StartError, files, keys};

const FIRST_LINE: &str = "{\"coracleBackup\":1}\n";

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, io::Error),
    #[error("{0} is not a backup that this coracle can read")]
    Foreign(PathBuf),
    #[error("the backup {0} is damaged or cut short: {1}")]
    Damaged(PathBuf, io::Error),
    #[error("cannot write {0}: {1}")]
    Write(PathBuf, io::Error),
    #[error("{0} is not a backup, and would be overwritten: choose another name")]
    WouldOverwrite(PathBuf),
    #[error("{0} has no database. A cluster with `--store memory` can be backed up only while it runs")]
    NoDatabase(PathBuf),
    #[error("the cluster of {0} is kept in etcd, keys and all: use etcd's own snapshots")]
    OnEtcd(PathBuf),
    #[error(transparent)]
    Cluster(#[from] StartError),
}

pub struct Backup {
    keys: Pki,
    pub snapshot: Snapshot,
}

impl Backup {
    /// Of the cluster in `folder`, whose server gave `snapshot`.
    pub fn of_running(folder: &Path, snapshot: Snapshot) -> Result<Self, BackupError> {
        Ok(Self { keys: keys::read(folder)?, snapshot })
    }

    pub fn of_stopped(folder: &Path) -> Result<Self, BackupError> {
        let _locked = DataFolder::open(folder).map_err(StartError::from)?;
        let database = folder.join(files::DATABASE);
        if !database.exists() {
            return Err(BackupError::NoDatabase(folder.to_owned()));
        }
        Self::of_running(folder, Snapshot::of_database(&database).map_err(StartError::from)?)
    }

    /// Replaces an earlier backup in one step, and no other file. Only its owner can read it.
    pub fn write(self, path: &Path) -> Result<(), BackupError> {
        let is_placeholder = |file: std::fs::Metadata| file.is_file() && file.len() == 0;
        if path.metadata().is_ok_and(|file| !file.is_file() || (!is_placeholder(file) && open(path).is_err())) {
            return Err(BackupError::WouldOverwrite(path.to_owned()));
        }
        let write = || {
            let folder = std::path::absolute(path)?.with_file_name(".");
            let mut file = GzEncoder::new(tempfile::NamedTempFile::new_in(&folder)?, Compression::fast());
            writeln!(file, "{FIRST_LINE}{}", serde_json::to_string(&self.keys)?)?;
            self.snapshot.into_chunks().try_for_each(|chunk| file.write_all(&chunk))?;
            let draft = file.finish()?;
            draft.as_file().sync_all()?;
            draft.persist(path)?;
            File::open(folder)?.sync_all()
        };
        write().map_err(|cause| BackupError::Write(path.to_owned(), cause))
    }

    /// Reads and checks all of it.
    pub fn read(path: &Path) -> Result<Self, BackupError> {
        let mut text = open(path)?;
        let mut read = || {
            let mut line = String::new();
            text.read_line(&mut line)?;
            Ok(Self { keys: keys::parse(&line)?, snapshot: Snapshot::read(&mut text)? })
        };
        read().map_err(|cause| BackupError::Damaged(path.to_owned(), cause))
    }

    /// Makes this the cluster in `path`, in place of a stopped one if there is one.
    pub fn restore(&self, path: &Path) -> Result<(), StartError> {
        files::refuse_foreign(path)?;
        let folder = DataFolder::open(path)?;
        // Nobody knows how far the cluster got after its backup, but none makes a million writes a second.
        #[expect(clippy::disallowed_methods, reason = "no cluster runs, so there is no world")]
        let floor = Timestamp::now().as_microsecond().try_into().unwrap_or_default();
        if !path.join(files::KEYS).exists() {
            // Were they missing after a crash, `up` would make others.
            keys::write(&folder, &self.keys)?;
        }
        self.snapshot.install(&path.join(files::DATABASE), floor)?;
        keys::write(&folder, &self.keys)
    }
}

/// Such a folder has neither the keys nor the objects.
pub fn refuse_etcd(folder: &Path) -> Result<(), BackupError> {
    if folder.join(files::ETCD).exists() { Err(BackupError::OnEtcd(folder.to_owned())) } else { Ok(()) }
}

/// The text after the first line.
fn open(path: &Path) -> Result<impl BufRead + use<>, BackupError> {
    let unreadable = |cause| BackupError::Read(path.to_owned(), cause);
    let mut text = BufReader::new(MultiGzDecoder::new(File::open(path).map_err(unreadable)?));
    let mut first = [0; FIRST_LINE.len()];
    match text.read_exact(&mut first) {
        Ok(()) if first == FIRST_LINE.as_bytes() => Ok(text),
        Err(cause) if cause.raw_os_error().is_some() => Err(unreadable(cause)),
        _ => Err(BackupError::Foreign(path.to_owned())),
    }
}
