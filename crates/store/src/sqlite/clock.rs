//! The offset of the cluster's clock. Its table is made when there first is one, so most databases lack it.

use std::time::Duration;

use rusqlite::Connection;

use super::Cause;

const TABLE: &str = "CREATE TABLE IF NOT EXISTS clock (
    id INTEGER PRIMARY KEY CHECK (id = 1), offset_nanos INTEGER NOT NULL, checksum INTEGER NOT NULL)";

pub fn write(connection: &Connection, offset: Duration) -> rusqlite::Result<()> {
    let nanos = i64::try_from(offset.as_nanos()).unwrap_or(i64::MAX);
    connection.prepare_cached(TABLE)?.execute([])?;
    connection.prepare_cached("REPLACE INTO clock VALUES (1, ?, ?)")?.execute((nanos, checksum(nanos))).map(drop)
}

pub fn read(connection: &Connection) -> Result<Duration, Cause> {
    if !connection.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'clock'")?.exists([])? {
        return Ok(Duration::ZERO);
    }
    let (nanos, sum): (i64, u32) =
        connection.query_row("SELECT offset_nanos, checksum FROM clock", [], |row| row.try_into())?;
    if sum != checksum(nanos) {
        return Err(Cause::Damage("the checksum of the clock's offset is wrong".into()));
    }
    Ok(Duration::from_nanos(nanos.cast_unsigned()))
}

fn checksum(nanos: i64) -> u32 {
    crc32fast::hash(&nanos.to_le_bytes())
}

#[cfg(test)]
mod tests {
    use coracle_model::World;

    use super::*;
    use crate::tests::create;
    use crate::{Snapshot, Store};

    const HOUR: Duration = Duration::from_secs(3600);

    #[tokio::test]
    async fn the_offset_is_saved_with_each_write_and_in_a_snapshot() {
        let (world, folder) = (World::real(), tempfile::tempdir().unwrap());
        let (path, copy) = (folder.path().join("state.db"), folder.path().join("copy.db"));
        let store = Store::on_sqlite(&world, &path).unwrap();
        world.resume_at(HOUR);
        create(&store, "x").await;
        world.stop().await;

        let world = World::real();
        let store = Store::on_sqlite(&world, &path).unwrap();
        assert_eq!(world.offset(), HOUR);
        world.resume_at(2 * HOUR);
        store.save_clock().await.unwrap();
        let text = Vec::from_iter(store.snapshot().into_chunks().flatten());
        Snapshot::read(text.as_slice()).unwrap().install(&copy, 0).unwrap();
        world.stop().await;
        assert_eq!([path, copy].map(|it| Snapshot::of_database(&it).unwrap().clock_offset), [2 * HOUR; 2]);
    }
}
