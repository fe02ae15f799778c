//! `coracle up --from` on a large dump.

use std::{path::Path, time::Duration, time::Instant};

use anyhow::{Result, ensure};

use super::dump;
use crate::{process, sandbox::Sandbox};

pub const NODES: usize = 1_000;

/// The time until `up` returns, and the server's peak of resident megabytes by then.
pub async fn measure(binary: &Path) -> Result<(Duration, f64)> {
    let sandbox = Sandbox::new(binary)?;
    dump::save(NODES, &sandbox.folder().join("dump.json"))?;
    let started = Instant::now();
    let said = sandbox.up("--from dump.json").await?;
    let time = started.elapsed();
    let pods = NODES * dump::PODS_ON_A_NODE + dump::STUCK.len();
    ensure!(said.contains(&format!("{NODES} ready")) && said.contains(&format!("{pods} pods")), "`up` said:\n{said}");
    Ok((time, process::peak_megabytes(sandbox.server_id()?)?))
}
