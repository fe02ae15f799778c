//! `coracle reset`, after what a test might leave behind, and `coracle clock advance`.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::client::{Connection, items};
use crate::poll;
use crate::sandbox::Sandbox;

pub const PODS: usize = 100;
pub const RESETS: usize = 9;

/// All of the command, on SQLite. The median.
pub async fn reset(binary: &Path) -> Result<Duration> {
    let sandbox = Sandbox::new(binary)?;
    sandbox.up("--store sqlite").await?;
    let mut connection = sandbox.client()?.connect().await?;
    let mut times = Vec::new();
    for _ in 0..RESETS {
        run_pods(&mut connection).await?;
        times.push(time(&sandbox, "reset").await?);
        ensure!(items(&connection.read("/api/v1/pods").await?).is_empty(), "the reset has left pods");
    }
    times.sort();
    Ok(times[RESETS / 2])
}

pub async fn advance_a_day(binary: &Path) -> Result<Duration> {
    let sandbox = Sandbox::new(binary)?;
    sandbox.up("--store sqlite").await?;
    run_pods(&mut sandbox.client()?.connect().await?).await?;
    time(&sandbox, "clock advance 1d").await
}

async fn time(sandbox: &Sandbox, arguments: &str) -> Result<Duration> {
    let started = Instant::now();
    sandbox.spawn(arguments)?.finish().await?.success()?;
    Ok(started.elapsed())
}

async fn run_pods(connection: &mut Connection) -> Result<()> {
    const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
    let spec = json!({"replicas": PODS, "selector": {"matchLabels": labels}, "template": template});
    connection.post(DEPLOYMENTS, json!({"metadata": {"name": "web"}, "spec": spec}).to_string()).await?;
    poll::eventually(async || {
        let ready = &connection.read(&format!("{DEPLOYMENTS}/web")).await?["status"]["readyReplicas"];
        ensure!(*ready == PODS, "{ready} pods are ready");
        Ok(())
    })
    .await
}
