//! Real pods on one node, from their creation until a watch sees them Running, and the memory that the node takes.

mod kubelet;

use std::{
    collections::BTreeSet,
    ffi::OsString,
    io::BufRead,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::Method;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    Args, load,
    server::{Nodes, Program, Server},
    table::{Figures, Row},
};
use crate::{
    busybox::Busybox,
    client::{Client, JSON},
    enclosure, poll, process,
};
use kubelet::Kubelet;

/// How many single pods to take the median of.
pub const SINGLES: u32 = 9;
pub const BATCH: u32 = 30;
/// What upstream's kubelet with containerd 1.6 once took on two busy cores, in milliseconds.
const BASELINE: [(Row, f64); 2] = [(Row::OnePod, 1_400.0), (Row::ManyPods, 10_000.0)];
const PODS: &str = "/api/v1/namespaces/default/pods";
/// The pods' own processes have this in their arguments.
const WORKLOAD: &str = "sleep 86400";

/// Runs [`measure_here`] in an enclosure.
pub async fn measure(program: &Program, args: &Args) -> Result<Figures> {
    let words = format!("bench --unoptimised --enclosed --rest {} --only {program}", args.rest);
    let mut words: Vec<_> = words.split(' ').map(OsString::from).collect();
    if let Program::Coracle(binary) = program {
        words.extend(["--binary".into(), std::path::absolute(binary)?.into()]);
    }
    Ok(serde_json::from_str(&enclosure::run_this_program(words).await?)?)
}

/// Stands in for a peer that cannot run.
pub fn baseline(coracle: &Figures, args: &Args) -> String {
    let lines = BASELINE.map(|(row, recorded)| {
        let ratio = coracle.get(&row).map(|ours| format!(", {:.1}x coracle's", recorded / ours));
        format!("\n  {}: {}{}", row.title(args), row.show(recorded), ratio.unwrap_or_default())
    });
    format!("Its recorded baseline, from another run on two busy cores:{}", lines.concat())
}

/// Only for an enclosure: it changes the network and the mounts, and counts every process that it sees.
pub async fn measure_here(program: &Program, args: &Args) -> Result<Figures> {
    enclosure::ensure_inside()?;
    let rest = Duration::from_secs(args.rest.into());
    let registry = Busybox::with_command(&["sleep", "2147483647"])?.serve().await?;
    let (server, image) = (program.start(Nodes::OneLocal).await?, registry.image());
    let (_kubelet, mut not_the_nodes) = match &server {
        Server::Coracle(_) => (None, Vec::new()),
        Server::Upstream(upstream) => (Some(Kubelet::start(upstream, &image).await?), upstream.process_ids()),
    };
    not_the_nodes.extend([1, std::process::id()]);
    let client = server.client()?;

    // The first pod pulls the image.
    time(&client, &image, 1).await?;
    sleep(rest).await;
    let mut times = Vec::new();
    for number in 0..SINGLES {
        clear(&client).await?;
        // A kubelet looks at its containers once a second, so the pods come at every phase of that.
        sleep(Duration::from_secs(1) * (SINGLES + number) / SINGLES).await;
        times.push(time(&client, &image, 1).await?);
    }
    times.sort();
    clear(&client).await?;
    sleep(Duration::from_secs(1)).await;
    let batch = time(&client, &image, BATCH).await?;

    sleep(rest).await;
    let mut processes = process::all()?;
    processes.retain(|(id, arguments)| !not_the_nodes.contains(id) && !arguments.contains(WORKLOAD));
    // One that has ended since takes nothing.
    let memory = processes.iter().filter_map(|(id, _)| process::proportional_megabytes(*id).ok()).sum();
    Ok(Figures::from([
        (Row::OnePod, times[times.len() / 2].as_secs_f64() * 1e3),
        (Row::ManyPods, batch.as_secs_f64() * 1e3),
        (Row::NodeMemory, memory),
    ]))
}

/// There must be no other pod.
async fn time(client: &Client, image: &str, count: u32) -> Result<Duration> {
    let command = ["sh", "-c", &format!("trap exit TERM; {WORKLOAD} & wait")];
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "pod-"},
        "spec": {"containers": [{"name": "main", "image": image, "command": command}]},
    });
    let path = format!("{PODS}?watch=true&fieldSelector=status.phase%3DRunning");
    let watch = client.connect().await?.send(Method::GET, &path, JSON, Bytes::new()).await?;
    ensure!(watch.status().is_success(), "watching pods: {}", watch.status());
    let mut connections = load::connect(client, count as usize).await?;

    let started = Instant::now();
    load::create_all(&mut connections, PODS, (0..count).map(|_| pod.to_string())).await?;
    timeout(Duration::from_secs(120), see_running(watch.into_body(), count)).await.context("the pods do not run")??;
    Ok(started.elapsed())
}

async fn see_running(mut watch: Incoming, count: u32) -> Result<()> {
    let (mut running, mut line) = (BTreeSet::new(), Vec::new());
    while running.len() < count as usize {
        let data = watch.frame().await.context("the watch has ended")??.into_data().unwrap_or_default();
        let mut data = &data[..];
        while data.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            let event: Value = serde_json::from_slice(&std::mem::take(&mut line))?;
            let pod = &event["object"];
            ensure!(pod["status"]["containerStatuses"][0]["state"]["running"].is_object(), "unexpected event: {event}");
            running.insert(pod["metadata"]["name"].to_string());
        }
    }
    Ok(())
}

async fn clear(client: &Client) -> Result<()> {
    let mut connection = client.connect().await?;
    connection.call(Method::DELETE, PODS, JSON, Bytes::new()).await?;
    poll::eventually(async || {
        let list: Value = serde_json::from_slice(&connection.get(PODS).await?)?;
        ensure!(list["items"][0].is_null(), "a deleted pod is still there");
        Ok(())
    })
    .await
}
