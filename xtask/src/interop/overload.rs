//! More requests than the server has room for.

use anyhow::{Result, ensure};
use http::{Method, header::RETRY_AFTER};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Case, cases, kubectl::Kubectl};
use crate::{
    client::{Client, JSON, items, revision},
    poll,
    sandbox::Sandbox,
};

pub(super) const CASES: &[Case] = cases![beyond_the_limits_only_heartbeats_and_watches_pass];

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

async fn beyond_the_limits_only_heartbeats_and_watches_pass(sandbox: &Sandbox, _: &Kubectl) -> Result<()> {
    sandbox.up("--nodes 1 --max-requests-inflight 1 --max-mutating-requests-inflight 1").await?;
    let client = sandbox.client()?;
    let mut connection = client.connect().await?;
    let nodes = connection.read("/api/v1/nodes").await?;
    // Their list is more than the kernel's buffers take.
    for number in 0..10 {
        let map = json!({"metadata": {"name": format!("big-{number}")}, "data": {"text": "x".repeat(1_000_000)}});
        poll::eventually(async || connection.expect(Method::POST, MAPS, &map).await).await?;
    }
    // The last of those replies has given its seat back by the time of the next on its connection.
    connection.get("/readyz").await?;

    let mut stalled = client.socket().await?;
    let head = format!("POST {MAPS} HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\nExpect: 100-continue\r\n\r\n");
    stalled.write_all(head.as_bytes()).await?;
    stalled.flush().await?;
    let mut status = [0; 12];
    stalled.read_exact(&mut status).await?;
    ensure!(&status == b"HTTP/1.1 100", "the first write got {}", status.escape_ascii());
    let mut reader = client.connect().await?;
    let unread = reader.send(Method::GET, MAPS, JSON, "".into()).await?;
    ensure!(unread.status() == 200, "the first list got {}", unread.status());
    soon_gets(&client, Method::GET, 429).await?;
    soon_gets(&client, Method::DELETE, 429).await?;

    connection.get("/readyz").await?;
    let name = items(&nodes)[0]["metadata"]["name"].as_str().unwrap_or_default();
    let mut leases = client.watch(&format!("{LEASES}?"), revision(&nodes)?).await?;
    let mark = json!({"metadata": {"annotations": {"overloaded": "yes"}}});
    connection.read(&format!("/api/v1/nodes/{name}")).await?;
    connection.expect(Method::PATCH, &format!("/api/v1/nodes/{name}/status"), &mark).await?;
    connection.expect(Method::PATCH, &format!("{LEASES}/{name}"), &mark).await?;
    while leases.next().await?["object"]["metadata"]["annotations"]["overloaded"] != "yes" {}

    drop((stalled, unread, reader));
    soon_gets(&client, Method::GET, 404).await?;
    soon_gets(&client, Method::DELETE, 404).await
}

async fn soon_gets(client: &Client, method: Method, code: u16) -> Result<()> {
    poll::eventually(async || {
        let reply = client.connect().await?.send(method.clone(), &format!("{MAPS}/absent"), JSON, "".into()).await?;
        ensure!(reply.status() == code, "{method} got {}, not {code}", reply.status());
        ensure!(reply.headers().contains_key(RETRY_AFTER) == (code == 429), "{:?}", reply.headers());
        Ok(())
    })
    .await
}
