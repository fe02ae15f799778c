//! `coracle test` on twelve hours of a busy cluster.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const NODES: usize = 100;
const DEPLOYMENTS: usize = 20;
const REPLICAS: usize = 50;
const HOURS: usize = 12;

pub async fn measure(binary: &Path) -> Result<Duration> {
    let sandbox = Sandbox::new(binary)?;
    std::fs::write(sandbox.folder().join("churn.yaml"), serde_json::to_string_pretty(&scenario())?)?;
    let started = Instant::now();
    sandbox.spawn("test churn.yaml")?.finish().await?.success()?;
    Ok(started.elapsed())
}

fn scenario() -> Value {
    let group = json!({
        "apiVersion": "coracle.dev/v1alpha1", "kind": "InstanceGroup", "metadata": {"name": "nodes"},
        "spec": {"minSize": NODES, "maxSize": NODES + 10, "bootTime": "1m"},
    });
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox"}]}});
    let cron_job = json!({
        "apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report"},
        "spec": {"schedule": "*/5 * * * *", "jobTemplate": {"spec": {"template": template}}},
    });
    let objects = Vec::from_iter([group, cron_job].into_iter().chain((0..DEPLOYMENTS).map(deployment)));
    let all_ready = json!({"assert": [
        {"kind": "Pod", "selector": "tier=web", "ready": true, "count": DEPLOYMENTS * REPLICAS},
        {"kind": "Node", "ready": true, "count": NODES},
    ]});
    let steps = (0..HOURS).flat_map(hour).chain([all_ready]);
    json!({"scenario": "Churn", "cluster": {"apply": objects}, "steps": Vec::from_iter(steps)})
}

fn deployment(number: usize) -> Value {
    let labels = json!({"tier": "web", "app": format!("web-{number}")});
    let container = json!({"name": "main", "image": "web:0", "resources": {"requests": {"cpu": "150m"}}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": labels["app"]},
        "spec": {
            "replicas": REPLICAS, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    })
}

/// A rollout, a burst, and a node that is cut off for long enough to lose its pods.
fn hour(number: usize) -> [Value; 9] {
    let name = format!("web-{number}");
    let upgrade = json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "web:1"}]}}}});
    let scale = |replicas| json!({"scale": {"kind": "Deployment", "name": name, "replicas": replicas}});
    let node = format!("lost{number}");
    [
        json!({"patch": {"kind": "Deployment", "name": name, "with": upgrade}}),
        json!({"sleep": "10m"}),
        scale(2 * REPLICAS),
        json!({"sleep": "20m"}),
        scale(REPLICAS),
        json!({"partition": {"group": "nodes", "limit": 1}, "as": node}),
        json!({"sleep": "10m"}),
        json!({"heal": format!("${node}")}),
        json!({"sleep": "20m"}),
    ]
}
