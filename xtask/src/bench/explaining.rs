//! `coracle why` on a large dump.

use std::{path::Path, time::Duration, time::Instant};

use anyhow::{Result, ensure};

use super::dump;
use crate::{process, sandbox::Sandbox};

pub const NODES: usize = 1_000;
const SAMPLING_PAUSE: Duration = Duration::from_millis(2);

/// The time that it takes, and its peak of resident megabytes.
pub async fn measure(binary: &Path, nodes: usize) -> Result<(Duration, f64)> {
    let sandbox = Sandbox::new(binary)?;
    dump::save(nodes, &sandbox.folder().join("dump.json"))?;

    let started = Instant::now();
    let why = sandbox.spawn("why --from dump.json")?;
    let mut peak = 0.0;
    while let Ok(megabytes) = process::peak_megabytes(why.id()) {
        peak = megabytes;
        tokio::time::sleep(SAMPLING_PAUSE).await;
    }
    let time = started.elapsed();
    let findings = why.finish().await?.failure()?;
    for name in dump::STUCK {
        ensure!(findings.contains(name), "`why` did not find that {name} is stuck:\n{findings}");
    }
    Ok((time, peak))
}
