//! `cargo xtask soak`: steady churn, under which the server's memory and files must stop growing.

use std::{
    cell::Cell,
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use http::Method;
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval};

use crate::{
    cargo,
    client::{Client, Connection, items, revision},
    poll, process,
    sandbox::Sandbox,
};

/// Histories fill for five minutes. The verdict compares the halves of what comes after.
const FILLING: Duration = Duration::from_secs(6 * 60);
/// Events would fill for an hour, which is all of the run. So the older ones are deleted, as the server would later.
const EVENTS_KEPT: Duration = Duration::from_secs(30);
const SAMPLE_EVERY: Duration = Duration::from_secs(15);
/// Flat is growth by less than this share, plus this many megabytes.
const TOLERANCE: (f64, f64) = (0.05, 2.0);
const GROUP: &str = "/apis/coracle.dev/v1alpha1/instancegroups/nodes";

#[derive(clap::Args)]
pub struct Args {
    /// How long to churn; a verdict takes at least 8
    #[arg(long, default_value_t = 60)]
    minutes: u32,
    /// Test this coracle, instead of building one
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

struct Sample {
    at: Duration,
    memory: f64,
    files: f64,
}

pub async fn run(args: Args) -> Result<()> {
    let sandbox = Sandbox::new(&args.binary.map_or_else(|| cargo::program("coracle", "release"), Ok)?)?;
    sandbox.up("").await?;
    let (client, cycles) = (sandbox.client()?, Cell::new(0));
    let samples = tokio::select! {
        biased;
        samples = sample(&sandbox, Duration::from_secs(60) * args.minutes, &cycles) => samples?,
        failure = churn(&client, &cycles) => return failure,
        failure = expire_events(&client) => return failure,
    };
    let settled = Vec::from_iter(samples.iter().filter(|sample| sample.at > FILLING));
    ensure!(settled.len() >= 6, "too short for a verdict: histories fill during the first minutes");
    let memory = is_flat("Memory", &Vec::from_iter(settled.iter().map(|sample| sample.memory)));
    let files = is_flat("Files", &Vec::from_iter(settled.iter().map(|sample| sample.files)));
    ensure!(memory && files, "the server grows under steady churn");
    Ok(())
}

async fn sample(sandbox: &Sandbox, length: Duration, cycles: &Cell<u64>) -> Result<Vec<Sample>> {
    let (started, mut ticks, mut samples) = (Instant::now(), interval(SAMPLE_EVERY), Vec::new());
    let mut connection = sandbox.client()?.connect().await?;
    println!("minute   cycles   revision   memory (MB)   files (MB)");
    while started.elapsed() < length {
        ticks.tick().await;
        let sizes = fs::read_dir(sandbox.cluster_file(""))?.filter_map(|file| Some(file.ok()?.metadata().ok()?.len()));
        let (at, files) = (started.elapsed(), sizes.sum::<u64>() as f64 / 1e6);
        let memory = process::resident_megabytes(sandbox.server_id()?)?;
        let revision = revision(&connection.read("/api/v1/nodes?limit=1").await?)?;
        println!("{:6.2} {:8} {revision:10} {memory:13.1} {files:12.1}", at.as_secs_f64() / 60.0, cycles.get());
        samples.push(Sample { at, memory, files });
    }
    Ok(samples)
}

fn is_flat(name: &str, megabytes: &[f64]) -> bool {
    let median = |half: &[f64]| {
        let mut half = half.to_vec();
        half.sort_by(f64::total_cmp);
        half[half.len() / 2]
    };
    let (first, second) = megabytes.split_at(megabytes.len() / 2);
    let (first, second) = (median(first), median(second));
    let is_flat = second < first * (1.0 + TOLERANCE.0) + TOLERANCE.1;
    println!("{name}: {}, at {first:.1} MB and then {second:.1} MB", if is_flat { "flat" } else { "GROWING" });
    is_flat
}

/// A cycle a second. Every name is new, so whatever is kept by name and never dropped adds up.
async fn churn(client: &Client, cycles: &Cell<u64>) -> Result<()> {
    let mut ticks = interval(Duration::from_secs(1));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let number = cycles.replace(cycles.get() + 1);
        cycle(client, number).await.with_context(|| format!("in cycle {number}"))?;
    }
}

/// An application is installed, watched, rolled and removed, while nodes come and go.
async fn cycle(client: &Client, number: u64) -> Result<()> {
    let (name, mut connection) = (format!("soak-{number}"), client.connect().await?);
    let size = 3 + number / 5 % 3;
    let sizes = json!({"spec": {"minSize": size, "maxSize": size, "replicas": size}});
    connection.expect(Method::PATCH, GROUP, &sizes).await?;

    let namespace = connection.expect(Method::POST, "/api/v1/namespaces", &json!({"metadata": {"name": name}})).await?;
    let within = |prefix: &str, plural: &str| format!("{prefix}/namespaces/{name}/{plural}");
    let mut pods = client.watch(&within("/api/v1", "pods?"), revision(&namespace)?).await?;
    let (labels, deployments) = (json!({"app": name}), within("/apis/apps/v1", "deployments"));
    let containers = json!([{"name": "web", "image": format!("web:{number}")}]);
    let pod = json!({"terminationGracePeriodSeconds": 1, "containers": containers});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    for (collection, mut object) in [
        (within("/api/v1", "configmaps"), json!({"data": {"text": "x".repeat(4000)}})),
        (within("/api/v1", "persistentvolumeclaims"), json!({"spec": claim})),
        (within("/api/v1", "services"), json!({"spec": {"selector": labels, "ports": [{"port": 80}]}})),
        (
            deployments.clone(),
            json!({"spec": {"replicas": 3, "selector": {"matchLabels": labels}, "template": template}}),
        ),
    ] {
        object["metadata"] = json!({"name": name});
        connection.expect(Method::POST, &collection, &object).await?;
    }
    let deployment = format!("{deployments}/{name}");
    rolled_out(&mut connection, &deployment).await?;
    let restart = json!({"spec": {"template": {"metadata": {"annotations": {"restarted": "yes"}}}}});
    connection.expect(Method::PATCH, &deployment, &restart).await?;
    rolled_out(&mut connection, &deployment).await?;
    pods.next().await?;
    connection.expect(Method::DELETE, &format!("/api/v1/namespaces/{name}"), &Value::Null).await.map(drop)
}

async fn rolled_out(connection: &mut Connection, path: &str) -> Result<()> {
    poll::until(Duration::from_secs(60), Duration::from_millis(50), async || {
        let deployment = connection.read(path).await?;
        let status = &deployment["status"];
        let is_whole = ["replicas", "updatedReplicas", "readyReplicas"].iter().all(|count| status[count] == 3);
        ensure!(is_whole && status["observedGeneration"] == deployment["metadata"]["generation"], "{path}: {status}");
        Ok(())
    })
    .await
}

/// Those of nodes and groups. The others go with their namespaces.
async fn expire_events(client: &Client) -> Result<()> {
    const EVENTS: &str = "/api/v1/namespaces/default/events";
    let (mut connection, mut ticks, mut old) = (client.connect().await?, interval(EVENTS_KEPT), Value::Null);
    loop {
        ticks.tick().await;
        for name in items(&old).iter().filter_map(|event| event["metadata"]["name"].as_str()) {
            connection.answer(Method::DELETE, &format!("{EVENTS}/{name}"), &Value::Null).await?;
        }
        old = connection.read(EVENTS).await?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spike_is_flat_and_a_slope_is_not() {
        assert!(is_flat("spike", &[100.0, 101.0, 99.0, 100.0, 160.0, 102.0]));
        assert!(!is_flat("slope", &[100.0, 103.0, 106.0, 109.0, 112.0, 115.0]));
    }
}
