//! Deployments on Node objects that no agent runs, from their creation to the last binding.

use std::{
    io::BufRead,
    mem,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use http::Method;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::load;
use crate::{
    client::{Client, JSON},
    poll,
};

const PODS_PER_NODE: u32 = 110;
const HOSTNAME: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
const NODES: &str = "/api/v1/nodes";
/// A pod enters this watch, as `ADDED`, when it is bound.
const BOUND_PODS: &str = "/api/v1/namespaces/default/pods?watch=true&fieldSelector=spec.nodeName%21%3D";

#[derive(Clone, Copy)]
pub enum Workload {
    /// One Deployment.
    Plain { pods: u32 },
    /// Two Deployments, each of which must spread evenly over the zones and have no two pods on a node.
    Spread { replicas: u32 },
}

impl Workload {
    pub fn pods(self) -> u32 {
        match self {
            Self::Plain { pods } => pods,
            Self::Spread { replicas } => 2 * replicas,
        }
    }

    fn deployments(self) -> Vec<Value> {
        match self {
            Self::Plain { pods } => vec![deployment("web", pods, json!({}))],
            Self::Spread { replicas } => ["web", "db"].map(|name| deployment(name, replicas, spreading(name))).into(),
        }
    }
}

pub fn ensure_room(nodes: u32, pods: u32) -> Result<()> {
    ensure!(pods <= nodes * PODS_PER_NODE, "{pods} pods do not fit on {nodes} nodes of {PODS_PER_NODE} pods");
    Ok(())
}

pub async fn time(client: &Client, nodes: u32, workload: Workload) -> Result<Duration> {
    add_nodes(client, nodes).await?;
    let mut writer = client.connect().await?;
    let mut bindings = Bindings::default();
    let watch = bindings.open(client).await?;

    let started = Instant::now();
    for deployment in workload.deployments() {
        writer.post("/apis/apps/v1/namespaces/default/deployments", deployment.to_string()).await?;
    }
    let outcome = tokio::time::timeout(load::LIMIT, bindings.follow(client, watch, workload.pods())).await;
    outcome.unwrap_or_else(|late| Err(late.into())).with_context(|| format!("after {} bindings", bindings.count))?;
    Ok(started.elapsed())
}

/// Returns once the controllers have lifted the `not-ready` taint that every new Node gets.
async fn add_nodes(client: &Client, count: u32) -> Result<()> {
    let mut connections = load::connect(client, 16).await?;
    load::create_all(&mut connections, NODES, (0..count).map(|number| node(number).to_string())).await?;
    let mut connection = client.connect().await?;
    poll::eventually(async || {
        let list: Value = serde_json::from_slice(&connection.get(NODES).await?)?;
        let nodes = list["items"].as_array().into_iter().flatten();
        let open = nodes.filter(|node| node["spec"]["taints"][0].is_null()).count();
        ensure!(open == count as usize, "{open} of {count} nodes are untainted");
        Ok(())
    })
    .await
}

fn node(number: u32) -> Value {
    let name = format!("node-{number}");
    let resources = json!({"cpu": "32", "memory": "128Gi", "pods": PODS_PER_NODE.to_string()});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, ZONE: format!("zone-{}", number % 3)}},
        "status": {
            "capacity": resources, "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    })
}

fn spreading(name: &str) -> Value {
    let siblings = json!({"matchLabels": {"app": name}});
    let apart = json!({"topologyKey": HOSTNAME, "labelSelector": siblings});
    let even =
        json!({"topologyKey": ZONE, "labelSelector": siblings, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"});
    json!({
        "topologySpreadConstraints": [even],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
    })
}

/// `pod` is its pods' spec without the containers.
pub fn deployment(name: &str, replicas: u32, mut pod: Value) -> Value {
    let labels = json!({"app": name});
    let container =
        json!({"name": "web", "image": "nginx:1.29", "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}});
    pod["containers"] = json!([container]);
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {
            "replicas": replicas, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}

/// Counts the bindings in a watch without parsing pods, since the client shares its cores with the server.
#[derive(Default)]
struct Bindings {
    count: u32,
    line: Vec<u8>,
    last_event: Vec<u8>,
}

impl Bindings {
    /// Opens a watch that starts after the last whole event.
    async fn open(&mut self, client: &Client) -> Result<Incoming> {
        self.line.clear();
        let path = format!("{BOUND_PODS}&resourceVersion={}", self.resource_version()?);
        let watch = client.connect().await?.send(Method::GET, &path, JSON, Bytes::new()).await?;
        ensure!(watch.status().is_success(), "watching pods: {}", watch.status());
        Ok(watch.into_body())
    }

    fn resource_version(&self) -> Result<String> {
        if self.last_event.is_empty() {
            return Ok("0".to_owned());
        }
        let event: Value = serde_json::from_slice(&self.last_event)?;
        Ok(event["object"]["metadata"]["resourceVersion"].as_str().context("an event has no version")?.to_owned())
    }

    async fn follow(&mut self, client: &Client, mut watch: Incoming, wanted: u32) -> Result<()> {
        const SILENCE: Duration = Duration::from_secs(60);
        let mut resumptions = 0..100;
        while self.count < wanted {
            match tokio::time::timeout(SILENCE, watch.frame()).await.context("the watch fell silent")? {
                Some(frame) => self.read(&frame?.into_data().unwrap_or_default())?,
                // A busy server ends a watch that it cannot keep fed.
                None if resumptions.next().is_some() => watch = self.open(client).await?,
                None => bail!("the watch keeps ending"),
            }
        }
        Ok(())
    }

    fn read(&mut self, mut data: &[u8]) -> Result<()> {
        while data.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            let event = str::from_utf8(&self.line)?;
            if event.starts_with(r#"{"type":"ADDED""#) && event.contains(r#""nodeName":""#) {
                self.count += 1;
            } else if !event.starts_with(r#"{"type":"MODIFIED""#) {
                bail!("unexpected event: {event}");
            }
            mem::swap(&mut self.line, &mut self.last_event);
            self.line.clear();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binding_counts_once_however_the_stream_is_cut() {
        let event = |kind| format!("{{\"type\":\"{kind}\",\"object\":{{\"spec\":{{\"nodeName\":\"a\"}}}}}}\n");
        let stream = ["ADDED", "MODIFIED", "ADDED"].map(event).concat();
        for size in 1..=stream.len() {
            let mut bindings = Bindings::default();
            stream.as_bytes().chunks(size).for_each(|chunk| bindings.read(chunk).unwrap());
            assert_eq!(bindings.count, 2, "in chunks of {size}");
        }
    }

    #[test]
    fn a_watch_resumes_after_its_last_whole_event() {
        let mut bindings = Bindings::default();
        assert_eq!(bindings.resource_version().unwrap(), "0");
        bindings.read(br#"{"type":"MODIFIED","object":{"metadata":{"resourceVersion":"7"}}}"#).unwrap();
        bindings.read(b"\n{\"type\":").unwrap();
        assert_eq!(bindings.resource_version().unwrap(), "7");
    }

    #[test]
    fn an_unbound_pod_or_an_error_spoils_the_measurement() {
        for event in ["{\"type\":\"ADDED\",\"object\":{\"spec\":{}}}\n", "{\"type\":\"ERROR\",\"object\":{}}\n"] {
            assert!(Bindings::default().read(event.as_bytes()).is_err(), "{event}");
        }
    }
}
