//! Keeps the current objects in SQLite, on a thread of its own.
//!
//! A row's key is its revision, so a batch appends to the table's end and needs no index.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use coracle_model::{MalformedObject, Object, Resource};
use rusqlite::{Connection, params};
use tokio::sync::oneshot;

use crate::state::State;
use crate::{Change, Objects, WriteError};

const SET_UP: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA page_size = 16384;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    BEGIN;
    CREATE TABLE IF NOT EXISTS objects (
        revision INTEGER PRIMARY KEY, resource TEXT NOT NULL, body BLOB NOT NULL, managed_fields BLOB);
    -- A deletion leaves no row, so the revision of the last one is kept here, never to be given out again.
    CREATE TABLE IF NOT EXISTS last_deletion (id INTEGER PRIMARY KEY CHECK (id = 1), revision INTEGER NOT NULL);
    COMMIT;";

#[derive(Debug, thiserror::Error)]
#[error("cannot open the database {path}: {cause}")]
pub struct OpenError {
    path: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("the object at revision {0} is damaged: {1}")]
    Damaged(u64, MalformedObject),
    #[error(transparent)]
    Thread(#[from] std::io::Error),
}

type Append = (Arc<[Change]>, oneshot::Sender<rusqlite::Result<()>>);

pub struct Journal {
    appends: Option<mpsc::Sender<Append>>,
    thread: Option<JoinHandle<()>>,
}

impl Journal {
    pub fn open(path: &Path) -> Result<(Self, State), OpenError> {
        Self::start(path).map_err(|cause| OpenError { path: path.to_owned(), cause })
    }

    fn start(path: &Path) -> Result<(Self, State), Cause> {
        let mut connection = Connection::open(path)?;
        connection.execute_batch(SET_UP)?;
        let state = load(&connection)?;
        let (appends, inbox) = mpsc::channel::<Append>();
        let thread = std::thread::Builder::new().name("sqlite".into()).spawn(move || {
            for (batch, reply) in inbox {
                let _ = reply.send(save(&mut connection, &batch));
            }
        })?;
        Ok((Self { appends: Some(appends), thread: Some(thread) }, state))
    }

    /// Saves all of `batch`, or none of it.
    pub async fn append(&self, batch: Arc<[Change]>) -> Result<(), WriteError> {
        let (reply, saved) = oneshot::channel();
        self.appends.as_ref().and_then(|appends| appends.send((batch, reply)).ok()).ok_or(WriteError::Stopped)?;
        saved.await.map_err(|_| WriteError::Stopped)?.map_err(|error| WriteError::Disk(error.to_string()))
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

fn load(connection: &Connection) -> Result<State, Cause> {
    let last_deletion = "SELECT coalesce(max(revision), 1) FROM last_deletion";
    let mut latest = connection.query_row(last_deletion, [], |row| row.get::<_, i64>(0))?.cast_unsigned();
    let mut objects = Objects::default();
    let mut statement = connection.prepare("SELECT revision, resource, body, managed_fields FROM objects")?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let revision = row.get::<_, i64>(0)?.cast_unsigned();
        let resource = Resource::intern(&row.get::<_, String>(1)?);
        let (body, managed_fields): (Vec<u8>, Option<Vec<u8>>) = (row.get(2)?, row.get(3)?);
        let object = Object::restore(resource, revision, &body, managed_fields.as_deref());
        objects.insert(&Arc::new(object.map_err(|damage| Cause::Damaged(revision, damage))?));
        latest = latest.max(revision);
    }
    Ok(State::new(objects, latest))
}

fn save(connection: &mut Connection, batch: &[Change]) -> rusqlite::Result<()> {
    let transaction = connection.transaction()?;
    {
        let mut remove = transaction.prepare_cached("DELETE FROM objects WHERE revision = ?")?;
        let mut insert = transaction.prepare_cached("INSERT INTO objects VALUES (?, ?, ?, ?)")?;
        for change in batch {
            if let Some(previous) = &change.previous {
                remove.execute([previous.revision.cast_signed()])?;
            }
            if let Some(object) = change.current() {
                let (revision, resource) = (object.revision.cast_signed(), object.key.resource.as_str());
                insert.execute(params![revision, resource, object.body(), object.managed_fields()])?;
            }
        }
        if let Some(last) = batch.last().filter(|last| last.deleted) {
            let mut remember = transaction.prepare_cached("REPLACE INTO last_deletion VALUES (1, ?)")?;
            remember.execute([last.object.revision.cast_signed()])?;
        }
    }
    transaction.commit()
}
