//! Paged lists, and watches whose clients do not keep up.

use std::io::BufRead;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::Method;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::{Case, cases, expect, kubectl::Kubectl};
use crate::{
    client::{Client, JSON},
    process,
    sandbox::Sandbox,
};

pub(super) const PORTABLE_CASES: &[Case] = cases![portable: a_page_says_how_many_objects_remain];
pub(super) const CASES: &[Case] = cases![a_slow_watcher_is_cut_off_and_costs_others_nothing];

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

async fn a_page_says_how_many_objects_remain(kubectl: &Kubectl) -> Result<()> {
    let mut connection = kubectl.client()?.connect().await?;
    let secret = |name: &str| json!({"metadata": {"name": name}}).to_string();
    for name in ["a", "b", "c", "d", "e"] {
        connection.post(SECRETS, secret(name)).await?;
    }
    let selected: Value =
        serde_json::from_slice(&connection.get(&format!("{SECRETS}?limit=2&labelSelector=!x")).await?)?;
    expect::members(&selected["metadata"], json!({"remainingItemCount": null}))?;
    let mut token = String::new();
    for (turn, remaining) in [Some(3), Some(1), None].into_iter().enumerate() {
        let page: Value =
            serde_json::from_slice(&connection.get(&format!("{SECRETS}?limit=2&continue={token}")).await?)?;
        expect::members(&page["metadata"], json!({"remainingItemCount": remaining}))?;
        token = page["metadata"]["continue"].as_str().unwrap_or_default().to_owned();
        // Later pages are of the first one's revision, so this is not counted.
        connection.post(SECRETS, secret(&format!("z{turn}"))).await?;
    }
    Ok(())
}

/// A watch on a connection of its own, which is read only when asked.
struct Watch {
    body: Incoming,
    unread: Vec<u8>,
}

impl Watch {
    async fn start(client: &Client) -> Result<Self> {
        let path = format!("{CONFIG_MAPS}?watch=true&timeoutSeconds=600&fieldSelector=metadata.name=large");
        let reply = client.connect().await?.send(Method::GET, &path, JSON, Bytes::new()).await?;
        Ok(Self { body: reply.into_body(), unread: Vec::new() })
    }

    /// The next event's line, or `None` at the end.
    async fn next(&mut self) -> Result<Option<String>> {
        let mut searched = 0;
        loop {
            searched += (&self.unread[searched..]).skip_until(b'\n')?;
            if self.unread[..searched].ends_with(b"\n") {
                let rest = self.unread.split_off(searched);
                return Ok(Some(String::from_utf8(std::mem::replace(&mut self.unread, rest))?));
            }
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            self.unread.extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
    }
}

async fn a_slow_watcher_is_cut_off_and_costs_others_nothing(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    // Writes of a megabyte each. One round is more than the history and the sockets' buffers hold.
    const ROUND: usize = 90;
    sandbox.up("--store memory --disable scheduler,controllers").await?;
    let client = kubectl.client()?;
    let mut writer = client.connect().await?;
    writer.post(CONFIG_MAPS, json!({"metadata": {"name": "large"}}).to_string()).await?;
    let (mut slow, mut fast) = (Watch::start(&client).await?, Watch::start(&client).await?);
    fast.next().await?;

    let (filler, mut resident) = ("x".repeat(1_000_000), Vec::new());
    for turn in 1..=2 * ROUND {
        let data = format!(r#""data":{{"a":"{turn}","b":"#);
        let object = format!(r#"{{"metadata":{{"name":"large"}},{data}"{filler}"}}}}"#);
        writer.call(Method::PUT, &format!("{CONFIG_MAPS}/large"), JSON, object.into()).await?;
        ensure!(fast.next().await?.is_some_and(|event| event.contains(&data)), "the fast watcher missed write {turn}");
        if turn % ROUND == 0 {
            resident.push(process::resident_megabytes(sandbox.server_id()?)?);
        }
    }
    ensure!(resident[1] - resident[0] < ROUND as f64 * 0.8, "the server grew with the backlog: {resident:?} MB");

    let mut last = None;
    for _ in 0..ROUND {
        let Some(event) = slow.next().await? else {
            return expect::mentions(last.as_deref().context("no event")?, &[r#""type":"ERROR""#, r#""code":410"#]);
        };
        last = Some(event);
    }
    anyhow::bail!("the backlog was kept for the slow watcher")
}
