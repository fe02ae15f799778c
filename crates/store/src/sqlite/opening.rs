//! Creates a database, or reads and checks all of one. Nothing is written to it until it has passed.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use coracle_model::{Object, Resource};
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, Row};

use super::witness::Witness;
use super::{Cause, checksum, clock};
use crate::Objects;
use crate::state::State;

const PAGE_BYTES: u64 = 16384;
const JOURNALING: &str = "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;";

pub const TABLES: &str = "
    BEGIN;
    CREATE TABLE objects (
        revision INTEGER PRIMARY KEY, resource TEXT NOT NULL, body BLOB NOT NULL, managed_fields BLOB, checksum INTEGER);
    -- A deletion leaves no row, so the revision of the last one is kept here, never to be given out again.
    CREATE TABLE last_deletion (id INTEGER PRIMARY KEY CHECK (id = 1), revision INTEGER NOT NULL);
    COMMIT;";

pub fn open(path: &Path) -> Result<(Connection, State), Cause> {
    let witnessed = Witness::last_seen(path)?;
    // Before SQLite sees it, which would delete the log of an empty file.
    match path.try_exists()?.then(|| path.metadata()).transpose()?.map(|file| file.len()) {
        None if witnessed > 0 => return Err(Cause::Damage("the file is missing".into())),
        Some(0) if witnessed > 0 => return Err(Cause::Damage("the file is empty".into())),
        Some(1..PAGE_BYTES) if witnessed > 0 => return Err(Cause::Damage("the file is cut short".into())),
        None => drop(File::options().write(true).create_new(true).mode(0o600).open(path)?),
        Some(_) => {}
    }
    let mut connection = Connection::open(path)?;
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    let is_new = witnessed == 0 && number(&connection, "SELECT count(*) FROM sqlite_schema")? == 0;
    let lacks_checksums = !is_new && number(&connection, "SELECT count(*) FROM pragma_table_info('objects')")? == 4;
    let state = if is_new { State::default() } else { load(&connection, lacks_checksums)? };
    if state.revision < witnessed {
        let (found, witness) = (state.revision, Witness::path(path));
        return Err(Cause::Damage(format!(
            "it ends at revision {found}, but had reached {witnessed} (to go on without those writes, remove {})",
            witness.display()
        )));
    }
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    connection.execute_batch(JOURNALING)?;
    if is_new {
        connection.execute_batch(TABLES)?;
    } else if lacks_checksums {
        add_checksums(&mut connection, &state)?;
    }
    Ok((connection, state))
}

fn number(connection: &Connection, query: &str) -> rusqlite::Result<u64> {
    connection.query_row(query, [], |row| row.get(0)).map(i64::cast_unsigned)
}

fn load(connection: &Connection, lacks_checksums: bool) -> Result<State, Cause> {
    // Checksums tell of the rows that are found, and this of those that are not.
    let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        return Err(Cause::Damage(verdict.lines().last().unwrap_or_default().to_owned()));
    }
    let mut latest = number(connection, "SELECT coalesce(max(revision), 1) FROM last_deletion")?;
    let mut objects = Vec::new();
    let last_column = if lacks_checksums { "" } else { ", checksum" };
    let query = format!("SELECT revision, resource, body, managed_fields{last_column} FROM objects");
    let mut statement = connection.prepare(&query)?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let revision = row.get::<_, i64>(0)?.cast_unsigned();
        let object = read(row, revision, lacks_checksums)
            .map_err(|damage| Cause::Damage(format!("the object at revision {revision} is unreadable: {damage}")))?;
        objects.push(Arc::new(object));
        latest = latest.max(revision);
    }
    let mut state = State::new(Objects::from_iter(objects), latest);
    state.clock_offset = clock::read(connection)?;
    Ok(state)
}

fn read(row: &Row, revision: u64, lacks_checksum: bool) -> Result<Object, Box<dyn std::error::Error>> {
    let (resource, body) = (row.get_ref(1)?.as_str()?, row.get_ref(2)?.as_blob()?);
    let managed_fields = row.get_ref(3)?.as_blob_or_null()?;
    if !lacks_checksum && row.get::<_, u32>(4)? != checksum(revision, resource.as_bytes(), body, managed_fields) {
        return Err("its checksum is wrong".into());
    }
    Ok(Object::restore(Resource::intern(resource), revision, body, managed_fields)?)
}

/// Brings a database of format 1 to format 2.
fn add_checksums(connection: &mut Connection, state: &State) -> rusqlite::Result<()> {
    let transaction = connection.transaction()?;
    transaction.execute_batch("ALTER TABLE objects ADD COLUMN checksum INTEGER")?;
    for object in state.objects.all() {
        let resource = object.key.resource.as_str().as_bytes();
        let checksum = checksum(object.revision, resource, object.body(), object.managed_fields());
        let mut update = transaction.prepare_cached("UPDATE objects SET checksum = ? WHERE revision = ?")?;
        update.execute((checksum, object.revision.cast_signed()))?;
    }
    transaction.commit()
}
