//! Creates many objects over several connections at once.

use std::{cell::RefCell, time::Duration};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;

use crate::client::{Client, Connection};

/// No piece of work may take longer.
pub const LIMIT: Duration = Duration::from_secs(30 * 60);

pub async fn connect(client: &Client, count: usize) -> Result<Vec<Connection>> {
    try_join_all((0..count).map(|_| client.connect())).await
}

/// Posts every one of `objects`, with one request in flight on each connection.
pub async fn create_all(
    connections: &mut [Connection],
    path: &str,
    objects: impl Iterator<Item = String>,
) -> Result<()> {
    let objects = RefCell::new(objects);
    let next = || objects.borrow_mut().next();
    let workers = connections.iter_mut().map(async |connection| {
        while let Some(object) = next() {
            connection.post(path, object).await?;
        }
        anyhow::Ok(())
    });
    tokio::time::timeout(LIMIT, try_join_all(workers)).await.with_context(|| format!("posting to {path}"))??;
    Ok(())
}
