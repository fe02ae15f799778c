//! A file beside the database that names its last revision.
//!
//! SQLite takes a missing file for a new database, and a damaged log for one that a crash cut short. Only this tells
//! that writes are gone. It is written after each commit and never synced, so it may lag but is never ahead.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use coracle_model::Revision;

pub struct Witness(File);

impl Witness {
    pub fn path(database: &Path) -> PathBuf {
        database.with_extension("revision")
    }

    /// Zero if there has never been a database, or a loss of power has left nothing legible.
    pub fn last_seen(database: &Path) -> io::Result<Revision> {
        match fs::read(Self::path(database)) {
            Ok(text) => Ok(String::from_utf8_lossy(&text).trim().parse().unwrap_or(0)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
            Err(error) => Err(error),
        }
    }

    pub fn open(database: &Path, revision: Revision) -> io::Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(Self::path(database))?;
        let witness = Self(file);
        witness.note(revision);
        Ok(witness)
    }

    /// A failure only makes it lag.
    pub fn note(&self, revision: Revision) {
        let _ = self.0.write_all_at(format!("{revision:20}\n").as_bytes(), 0);
    }
}
