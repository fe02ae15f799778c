//! Keeps the current objects in SQLite, on a thread of its own.
//!
//! A row's key is its revision, so a batch appends to the table's end and needs no index.

mod clock;
mod opening;
#[cfg(test)]
mod tests;
mod witness;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use coracle_model::{Object, Revision};
use rusqlite::{CachedStatement, Connection, ErrorCode, params};
use tokio::sync::oneshot;
use witness::Witness;

use crate::state::State;
use crate::{Change, Snapshot, WriteError};

const INSERT: &str = "INSERT INTO objects VALUES (?, ?, ?, ?, ?)";

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "the database {path} is damaged: {damage}. It is left as it is. `coracle restore` can put a backup in its place"
    )]
    Damaged { path: PathBuf, damage: String },
    #[error("cannot use the database {path}: {cause}")]
    Unusable { path: PathBuf, cause: String },
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("{0}")]
    Damage(String),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Cause {
    fn at(self, path: &Path) -> OpenError {
        let is_damage = match &self {
            Self::Damage(_) => true,
            // The statements are sound, so only the file can be at odds with them.
            Self::Sqlite(error) => matches!(
                error.sqlite_error_code(),
                None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            ),
            Self::Io(_) => false,
        };
        let (path, cause) = (path.to_owned(), self.to_string());
        if is_damage { OpenError::Damaged { path, damage: cause } } else { OpenError::Unusable { path, cause } }
    }
}

/// What one transaction saves.
pub struct Entry {
    pub batch: Arc<[Change]>,
    /// The store's, afterwards.
    pub revision: Revision,
    /// If it has changed.
    pub clock_offset: Option<Duration>,
}

type Append = (Entry, oneshot::Sender<Result<(), WriteError>>);

pub struct Journal {
    appends: Option<mpsc::Sender<Append>>,
    thread: Option<JoinHandle<()>>,
}

impl Journal {
    pub fn open(path: &Path) -> Result<(Self, State), OpenError> {
        Self::start(path, "").map_err(|cause| cause.at(path))
    }

    pub fn open_unsynced(path: &Path) -> Result<(Self, State), OpenError> {
        Self::start(path, "PRAGMA synchronous = OFF").map_err(|cause| cause.at(path))
    }

    fn start(path: &Path, pragmas: &str) -> Result<(Self, State), Cause> {
        let (connection, state) = opening::open(path)?;
        connection.execute_batch(pragmas)?;
        let (witness, path) = (Witness::open(path, state.revision)?, path.to_owned());
        let (appends, inbox) = mpsc::channel();
        let thread = std::thread::Builder::new().name("sqlite".into());
        let thread = thread.spawn(move || save_each(inbox, connection, &witness, &path))?;
        Ok((Self { appends: Some(appends), thread: Some(thread) }, state))
    }

    /// Saves all of `entry`, or none of it.
    pub async fn append(&self, entry: Entry) -> Result<(), WriteError> {
        let (reply, saved) = oneshot::channel();
        self.appends.as_ref().and_then(|appends| appends.send((entry, reply)).ok()).ok_or(WriteError::Stopped)?;
        saved.await.map_err(|_| WriteError::Stopped)?
    }
}

/// Waits until the database is closed, so that it can be opened again at once.
impl Drop for Journal {
    fn drop(&mut self) {
        self.appends = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

fn save_each(inbox: mpsc::Receiver<Append>, mut connection: Connection, witness: &Witness, path: &Path) {
    let mut was_failing = false;
    for (entry, reply) in inbox {
        let outcome = save(&mut connection, &entry).map_err(|error| format!("{}: {error}", path.display()));
        match &outcome {
            Err(cause) if !was_failing => tracing::error!(%cause, "writes are being refused"),
            Ok(()) if was_failing => tracing::info!("writes are saved again"),
            _ => {}
        }
        was_failing = outcome.is_err();
        let _ = reply.send(outcome.map_err(WriteError::Disk));
        if !was_failing {
            witness.note(entry.revision);
        }
    }
}

fn save(connection: &mut Connection, Entry { batch, revision, clock_offset }: &Entry) -> rusqlite::Result<()> {
    let transaction = connection.transaction()?;
    {
        let mut remove = transaction.prepare_cached("DELETE FROM objects WHERE revision = ?")?;
        let mut insertion = transaction.prepare_cached(INSERT)?;
        for change in batch.iter() {
            if let Some(previous) = &change.previous {
                remove.execute([previous.revision.cast_signed()])?;
            }
            if let Some(object) = change.current() {
                insert(&mut insertion, object)?;
            }
        }
        if batch.last().and_then(Change::current).is_none_or(|last| last.revision < *revision) {
            use_up(&transaction, *revision)?;
        }
        if let Some(offset) = clock_offset {
            clock::write(&transaction, *offset)?;
        }
    }
    transaction.commit()
}

fn insert(insertion: &mut CachedStatement, object: &Object) -> rusqlite::Result<()> {
    let (resource, body, managed_fields) = (object.key.resource.as_str(), object.body(), object.managed_fields());
    let checksum = checksum(object.revision, resource.as_bytes(), body, managed_fields);
    insertion.execute(params![object.revision.cast_signed(), resource, body, managed_fields, checksum]).map(drop)
}

/// No revision up to this one will be given out, though no row has it.
fn use_up(connection: &Connection, revision: Revision) -> rusqlite::Result<()> {
    connection.prepare_cached("REPLACE INTO last_deletion VALUES (1, ?)")?.execute([revision.cast_signed()]).map(drop)
}

/// SQLite has none for what a row holds.
fn checksum(revision: Revision, resource: &[u8], body: &[u8], managed_fields: Option<&[u8]>) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    [&revision.to_le_bytes(), resource, body, managed_fields.unwrap_or_default()]
        .into_iter()
        .for_each(|part| hasher.update(part));
    hasher.finalize()
}

impl Snapshot {
    /// What the database at `path` holds. No store may have it open.
    pub fn of_database(path: &Path) -> Result<Self, OpenError> {
        opening::open(path).map(|(_, state)| Self::of(&state)).map_err(|cause| cause.at(path))
    }

    /// Makes this the database at `path`, which no store may have open. Its revisions go on above `floor`, this
    /// snapshot's, and those of the database that it replaces.
    pub fn install(&self, path: &Path, floor: Revision) -> Result<(), OpenError> {
        let draft = path.with_extension("new");
        let install = || {
            let revision = floor.max(self.revision).max(Witness::last_seen(path)?).saturating_add(1);
            self.write_database(&draft, revision)?;
            // The old log would be played into the new file. After a crash here, the witness tells of its loss.
            for suffix in ["-wal", "-journal"] {
                let mut log = path.as_os_str().to_owned();
                log.push(suffix);
                fs::remove_file(log).or_else(|it| if it.kind() == ErrorKind::NotFound { Ok(()) } else { Err(it) })?;
            }
            fs::rename(&draft, path)?;
            File::open(path.with_file_name("."))?.sync_all()?;
            Ok(Witness::open(path, revision).map(drop)?)
        };
        install().map_err(|cause: Cause| {
            let _ = fs::remove_file(&draft);
            cause.at(path)
        })
    }

    fn write_database(&self, path: &Path, revision: Revision) -> Result<(), Cause> {
        File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        let mut connection = Connection::open(path)?;
        connection.execute_batch("PRAGMA page_size = 16384; PRAGMA journal_mode = MEMORY;")?;
        connection.execute_batch(opening::TABLES)?;
        let mut objects = Vec::from_iter(&self.objects);
        objects.sort_unstable_by_key(|object| object.revision);
        let transaction = connection.transaction()?;
        for object in objects {
            insert(&mut transaction.prepare_cached(INSERT)?, object)?;
        }
        use_up(&transaction, revision)?;
        clock::write(&transaction, self.clock_offset)?;
        Ok(transaction.commit()?)
    }
}
