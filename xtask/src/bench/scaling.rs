//! Upstream's largest cluster, and smaller ones like it: simulated nodes with 30 running pods each.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use http::Method;
use serde_json::{Value, json};
use tabwriter::TabWriter;
use tokio::time::{sleep, sleep_until};

use super::{binding, load};
use crate::client::{Client, Connection};
use crate::sandbox::{CLUSTER, Sandbox};
use crate::{poll, process};

const PODS_ON_A_NODE: u32 = 30;
const REPLICAS: u32 = 100;
const NAMESPACES: u32 = 50;
const REST: Duration = Duration::from_secs(10);
/// Three rounds of heartbeats.
const SETTLED_FOR: Duration = Duration::from_secs(30);
const CHURN_SECONDS: u32 = 30;
/// Of reads, and of writes. Each asks ten times a second.
const PROBES: u32 = 10;
const PROBE_PAUSE: Duration = Duration::from_millis(100);
const MERGE: &str = "application/merge-patch+json";

struct Figures {
    reached: Duration,
    peak_megabytes: f64,
    settled_cores: f64,
    slow_write: Duration,
    slow_read: Duration,
    restart: Duration,
}

pub async fn table(binary: &Path, sizes: &[u32]) -> Result<String> {
    let mut table = TabWriter::new(Vec::new());
    writeln!(table, "NODES\tPODS\tALL RUNNING\tPEAK MEMORY\tCORES, SETTLED\tP99 WRITE\tP99 READ\tRESTART")?;
    for &nodes in sizes {
        let Figures { reached, peak_megabytes, settled_cores, slow_write, slow_read, restart } =
            measure(binary, nodes).await?;
        let cost = format!("{reached:.1?}\t{peak_megabytes:.0} MB\t{settled_cores:.3}");
        writeln!(
            table,
            "{nodes}\t{}\t{cost}\t{slow_write:.1?}\t{slow_read:.1?}\t{restart:.1?}",
            deployments(nodes) * REPLICAS
        )?;
    }
    Ok(String::from_utf8(table.into_inner()?)?)
}

fn deployments(nodes: u32) -> u32 {
    nodes * PODS_ON_A_NODE / REPLICAS
}

fn collection(number: u32) -> String {
    format!("/apis/apps/v1/namespaces/team-{}/deployments", number % NAMESPACES)
}

fn path(number: u32) -> String {
    format!("{}/web-{number}", collection(number))
}

async fn measure(binary: &Path, nodes: u32) -> Result<Figures> {
    let (sandbox, count) = (Sandbox::new(binary)?, deployments(nodes));
    let spec =
        json!({"minSize": nodes, "machineType": "m5.2xlarge", "zones": ["us-east-2a", "us-east-2b", "us-east-2c"]});
    let group = json!({"apiVersion": "coracle.dev/v1alpha1", "kind": "InstanceGroup", "metadata": {"name": "nodes"}, "spec": spec});
    std::fs::write(sandbox.folder().join("group.json"), group.to_string())?;

    let started = Instant::now();
    sandbox.up("--store sqlite -f group.json").await?;
    let (client, server) = (sandbox.client()?, sandbox.server_id()?);
    let mut connection = client.connect().await?;
    for number in 0..NAMESPACES {
        connection
            .post("/api/v1/namespaces", json!({"metadata": {"name": format!("team-{number}")}}).to_string())
            .await?;
    }
    let create = async |(first, connection): (u32, &mut Connection)| {
        for number in (first..count).step_by(NAMESPACES as usize) {
            connection
                .post(
                    &collection(number),
                    binding::deployment(&format!("web-{number}"), REPLICAS, json!({})).to_string(),
                )
                .await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..).zip(&mut load::connect(&client, NAMESPACES as usize).await?).map(create)).await?;
    await_rollouts(&client, count).await?;
    let reached = started.elapsed();
    eprintln!("{nodes} nodes: all pods run after {reached:.1?}, in {:.0} MB", process::peak_megabytes(server)?);

    sleep(REST).await;
    let before = process::processor_time(server)?;
    sleep(SETTLED_FOR).await;
    let settled_cores = (process::processor_time(server)? - before).div_duration_f64(SETTLED_FOR);
    eprintln!("{nodes} nodes: {settled_cores:.3} cores when settled");

    let (slow_write, slow_read, ()) =
        tokio::try_join!(probe(&client, true), probe(&client, false), churn(&client, count))?;
    await_rollouts(&client, count).await?;
    let peak_megabytes = process::peak_megabytes(server)?;
    eprintln!("{nodes} nodes: p99 of {slow_write:.1?} for writes and {slow_read:.1?} for reads");

    let started = Instant::now();
    sandbox.spawn(&format!("down --dir {CLUSTER}"))?.finish().await?.success()?;
    sandbox.up("").await?;
    await_rollouts(&sandbox.client()?, count).await?;
    Ok(Figures { reached, peak_megabytes, settled_cores, slow_write, slow_read, restart: started.elapsed() })
}

async fn await_rollouts(client: &Client, count: u32) -> Result<()> {
    let mut connection = client.connect().await?;
    for number in 0..count {
        poll::until(load::LIMIT, Duration::from_millis(50), async || {
            let deployment: Value = serde_json::from_slice(&connection.get(&path(number)).await?)?;
            let status = &deployment["status"];
            let is_full =
                ["replicas", "updatedReplicas", "readyReplicas"].iter().all(|field| status[field] == REPLICAS);
            ensure!(
                is_full && status["observedGeneration"] == deployment["metadata"]["generation"],
                "web-{number} has {status}"
            );
            Ok(())
        })
        .await?;
    }
    Ok(())
}

/// One Deployment a second gets a new image.
async fn churn(client: &Client, count: u32) -> Result<()> {
    let (mut connection, started) = (client.connect().await?, tokio::time::Instant::now());
    for second in 0..CHURN_SECONDS {
        sleep_until(started + Duration::from_secs(second.into())).await;
        let patch = json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "image": format!("nginx:{second}")}]}}}});
        connection
            .call(
                Method::PATCH,
                &path(second % count),
                "application/strategic-merge-patch+json",
                patch.to_string().into(),
            )
            .await?;
    }
    Ok(())
}

/// The 99th percentile. A request counts from when it was due, so one that stalls is charged for those behind it.
async fn probe(client: &Client, writes: bool) -> Result<Duration> {
    let mut connections = load::connect(client, PROBES as usize).await?;
    let started = tokio::time::Instant::now();
    let ask = async |(number, connection): (u32, &mut Connection)| {
        let (mut times, account) = (Vec::new(), format!("/api/v1/namespaces/team-{number}/serviceaccounts/default"));
        for round in 0..CHURN_SECONDS * 10 {
            let due = started + PROBE_PAUSE * round + PROBE_PAUSE * number / PROBES;
            sleep_until(due).await;
            let patch = json!({"metadata": {"labels": {"round": round.to_string()}}}).to_string();
            match writes {
                true => connection.call(Method::PATCH, &account, MERGE, patch.into()).await?,
                false => connection.get(&path(number)).await?,
            };
            times.push(due.elapsed());
        }
        anyhow::Ok(times)
    };
    let mut times = try_join_all((0..).zip(&mut connections).map(ask)).await?.concat();
    times.sort();
    Ok(times[times.len() * 99 / 100])
}
