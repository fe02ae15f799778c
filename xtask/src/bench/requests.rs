//! What clients ask for most: a large list, a write that many watch, and server-side apply.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use http::Method;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::{binding, load};
use crate::client::{Client, Connection, JSON};

pub const WATCHERS: usize = 500;
pub const WATCHERS_CONNECTIONS: [usize; 2] = [5, WATCHERS];
pub const APPLIERS: usize = 16;
const APPLIES_EACH: u32 = 100;
const SAMPLES: usize = 21;
const PODS: &str = "/api/v1/namespaces/default/pods";
const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

async fn median(mut work: impl AsyncFnMut(usize) -> Result<()>) -> Result<Duration> {
    let mut times = Vec::new();
    for round in 0..SAMPLES {
        let started = Instant::now();
        work(round).await?;
        times.push(started.elapsed());
    }
    times.sort();
    Ok(times[SAMPLES / 2])
}

/// Until the last byte of all the pods, which must be `count`. The body is not kept.
pub async fn time_list(client: &Client, count: u32) -> Result<Duration> {
    let mut connection = client.connect().await?;
    let list: Value = serde_json::from_slice(&connection.get(PODS).await?)?;
    ensure!(list["items"].as_array().map(Vec::len) == Some(count as usize), "the list does not have {count} pods");
    median(async |_| {
        let mut reply = connection.send(Method::GET, PODS, JSON, Bytes::new()).await?;
        ensure!(reply.status().is_success(), "listing pods: {}", reply.status());
        while reply.frame().await.transpose()?.is_some() {}
        Ok(())
    })
    .await
}

/// From sending a write until every watcher has the whole event. Those that share connections use HTTP/2.
pub async fn time_fan_out(client: &Client, connections: usize) -> Result<Duration> {
    let mut writer = client.connect().await?;
    let list: Value = serde_json::from_slice(&writer.get(CONFIG_MAPS).await?)?;
    let version = list["metadata"]["resourceVersion"].as_str().context("the list has no version")?;
    let (path, mut watches) = (format!("{CONFIG_MAPS}?watch=true&resourceVersion={version}"), Vec::new());
    for _ in 0..connections {
        watches.extend(match WATCHERS / connections {
            1 => vec![client.connect().await?.send(Method::GET, &path, JSON, Bytes::new()).await?.into_body()],
            each => client.get_multiplexed(&path, each).await?,
        });
    }
    median(async |round| {
        let name = format!("watched-{round}-x");
        let map = json!({"metadata": {"name": name}, "data": {"payload": "x".repeat(1024)}}).to_string();
        let arrivals = try_join_all(watches.iter_mut().map(|watch| await_event(watch, &name)));
        tokio::try_join!(writer.post(CONFIG_MAPS, map), arrivals).map(drop)
    })
    .await
}

async fn await_event(watch: &mut Incoming, name: &str) -> Result<()> {
    // The name comes early, and the client shares its cores with the server.
    const HEAD_BYTES: usize = 192;
    let (mut head, mut is_whole) = (Vec::with_capacity(HEAD_BYTES), false);
    while !is_whole {
        let data = watch.frame().await.context("a watch has ended")??.into_data().unwrap_or_default();
        head.extend_from_slice(&data[..data.len().min(HEAD_BYTES - head.len())]);
        is_whole = data.ends_with(b"\n");
    }
    ensure!(str::from_utf8(&head)?.contains(name), "another event came: {}", head.escape_ascii());
    Ok(())
}

/// Applies a second. Each connection has a paused Deployment, and gives it a new image every time.
pub async fn rate_of_applies(client: &Client) -> Result<f64> {
    let apply = async |number: usize, connection: &mut Connection| {
        let name = format!("applied-{number}");
        let path = format!("/apis/apps/v1/namespaces/default/deployments/{name}?fieldManager=bench");
        let mut manifest = binding::deployment(&name, 0, json!({}));
        manifest["spec"]["paused"] = true.into();
        for round in 0..APPLIES_EACH {
            manifest["spec"]["template"]["spec"]["containers"][0]["image"] = format!("nginx:{round}").into();
            connection.call(Method::PATCH, &path, "application/apply-patch+yaml", manifest.to_string().into()).await?;
        }
        anyhow::Ok(())
    };
    let mut connections = load::connect(client, APPLIERS).await?;
    let started = Instant::now();
    try_join_all(connections.iter_mut().enumerate().map(|(number, connection)| apply(number, connection))).await?;
    Ok(APPLIERS as f64 * f64::from(APPLIES_EACH) / started.elapsed().as_secs_f64())
}
