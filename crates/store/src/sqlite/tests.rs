//! Damaged databases, and databases from snapshots.

use std::collections::BTreeMap;

use coracle_model::Resource;
use serde_json::json;
use tempfile::TempDir;

use super::*;

const PAGE: usize = 16384;
const OBJECTS: u64 = 24;

/// A folder's files by name.
type Files = BTreeMap<String, Vec<u8>>;

fn files(folder: &Path) -> Files {
    let read = |file: fs::DirEntry| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap());
    fs::read_dir(folder).unwrap().map(Result::unwrap).map(read).filter(|(_, bytes)| !bytes.is_empty()).collect()
}

fn folder_of(files: &Files) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    let path = folder.path().join("state.db");
    (folder, path)
}

/// The files as a crash leaves them, and as a stop does.
fn written() -> (Files, Files) {
    let (folder, path) = folder_of(&Files::new());
    let (mut connection, _) = opening::open(&path).unwrap();
    let creation = |revision: u64| {
        let metadata = json!({"name": format!("map-{revision}"), "managedFields": [{"manager": "helm"}]});
        let value = json!({"metadata": metadata, "data": {"text": "precious ".repeat(200)}});
        let mut object = Object::new(Resource::CONFIG_MAPS, &value).unwrap();
        object.revision = revision;
        Change::creation(Arc::new(object))
    };
    let changes = Vec::from_iter((2..2 + OBJECTS).map(creation));
    for batch in changes.chunks(8) {
        let revision = batch.last().unwrap().object.revision;
        save(&mut connection, &Entry { batch: batch.into(), revision, clock_offset: None }).unwrap();
    }
    Witness::open(&path, 1 + OBJECTS).unwrap();
    let crashed = files(folder.path());
    drop(connection);
    (crashed, files(folder.path()))
}

fn text(snapshot: &Snapshot) -> Vec<u8> {
    snapshot.clone().into_chunks().flatten().collect()
}

/// What the files hold, or why they are refused, in which case they must be as they were.
fn outcome(before: &Files) -> Result<Vec<u8>, String> {
    let (folder, path) = folder_of(before);
    let outcome = Journal::open(&path).map(|(_, state)| text(&Snapshot::of(&state))).map_err(|it| it.to_string());
    let kept = before.iter().filter(|(_, bytes)| !bytes.is_empty());
    assert!(outcome.is_ok() || files(folder.path()).iter().eq(kept), "the files have changed after {outcome:?}");
    outcome
}

fn with(files: &Files, name: &str, damage: impl FnOnce(&mut Vec<u8>)) -> Files {
    let mut files = files.clone();
    damage(files.get_mut(name).unwrap());
    files
}

fn without(files: &Files, name: &str) -> Files {
    files.clone().into_iter().filter(|(other, _)| other != name).collect()
}

fn flip_a_letter(bytes: &mut [u8]) {
    let place = bytes.windows(8).rposition(|word| word == b"precious").unwrap();
    bytes[place] ^= 0x20;
}

#[test]
fn each_kind_of_damage_is_named_and_left_alone() {
    let (crashed, stopped) = written();
    assert_eq!(outcome(&crashed).unwrap(), outcome(&stopped).unwrap());
    for (files, expected) in [
        (without(&stopped, "state.db"), "missing"),
        (without(&crashed, "state.db"), "missing"),
        (with(&crashed, "state.db", Vec::clear), "empty"),
        (with(&stopped, "state.db", |it| it.truncate(100)), "cut short"),
        (with(&stopped, "state.db", |it| it.truncate(it.len() - PAGE)), "malformed"),
        (with(&stopped, "state.db", |it| it.truncate(it.len() - 100)), "checksum"),
        (with(&stopped, "state.db", |it| it[..16].fill(b'x')), "not a database"),
        (with(&stopped, "state.db", |it| it[3 * PAGE..4 * PAGE].fill(0xff)), "page 4"),
        (with(&stopped, "state.db", |it| flip_a_letter(it)), "checksum"),
        (without(&crashed, "state.db-wal"), "no such table"),
        (with(&crashed, "state.db-wal", |it| it.truncate(it.len() - 1)), "ends at revision 17, but had reached 25"),
        (with(&crashed, "state.db-wal", |it| flip_a_letter(it)), "had reached 25"),
    ] {
        let error = outcome(&files).map(drop).expect_err(expected);
        assert!(error.contains("state.db is damaged") && error.contains(expected), "{expected}: {error}");
    }
}

#[test]
fn a_flipped_bit_is_refused_or_harmless() {
    let stopped = written().1;
    let (sound, size) = (outcome(&stopped).unwrap(), stopped["state.db"].len());
    let headers = (PAGE..size).step_by(PAGE).flat_map(|page| page..page + 12);
    for place in headers.chain((0..size).step_by(997)) {
        let outcome = outcome(&with(&stopped, "state.db", |it| it[place] ^= 1));
        assert!(outcome.ok().is_none_or(|objects| objects == sound), "byte {place} changed the objects");
    }
}

#[test]
fn a_database_of_format_1_gets_checksums() {
    let stopped = written().1;
    let (folder, path) = folder_of(&without(&stopped, "state.revision"));
    Connection::open(&path).unwrap().execute_batch("ALTER TABLE objects DROP COLUMN checksum").unwrap();
    drop(Journal::open(&path).unwrap());
    assert_eq!(outcome(&files(folder.path())).unwrap(), outcome(&stopped).unwrap());
    Connection::open(&path).unwrap().execute_batch("UPDATE objects SET resource = 'secrets'").unwrap();
    assert!(outcome(&files(folder.path())).unwrap_err().contains("checksum"));
}

#[test]
fn a_snapshot_replaces_a_database_and_its_log_and_revisions_rise() {
    let (crashed, stopped) = written();
    let mut snapshot = Snapshot::read(outcome(&stopped).unwrap().as_slice()).unwrap();
    snapshot.objects.retain(|object| object.revision <= 3);
    snapshot.revision = 3;
    let (_folder, path) = folder_of(&crashed);
    snapshot.install(&path, 0).unwrap();
    assert_eq!(text(&Snapshot::of_database(&path).unwrap()), text(&Snapshot { revision: 2 + OBJECTS, ..snapshot }));
}

#[test]
fn a_snapshot_that_lacks_a_line_is_refused() {
    let whole = outcome(&written().1).unwrap();
    let last_line = whole.trim_ascii_end().iter().rposition(|&byte| byte == b'\n').unwrap() + 1;
    for end in [0, last_line, whole.len() - 5] {
        assert!(Snapshot::read(&whole[..end]).is_err());
    }
}
