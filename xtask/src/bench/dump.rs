//! Writes what `kubectl get -o json` would print of a large cluster in which a few workloads are stuck.

mod objects;

use std::{fs::File, io::BufWriter, io::Write, path::Path};

use anyhow::Result;
use coracle_model::json::Json;
use objects::{Workload, node};
use serde::Serialize;
use serde_json::{Serializer, Value, json, ser::PrettyFormatter};

pub const PODS_ON_A_NODE: usize = 30;
/// Each is a Deployment of one pod, and named for its cause.
pub const STUCK: [&str; 4] = ["too-big", "mistyped-pool", "port-taken", "crashing"];
const DAEMON_SETS: [&str; 2] = ["node-exporter", "log-shipper"];
const REPLICAS: usize = 20;
const APPS_IN_A_NAMESPACE: usize = 25;
const TAKEN_PORT: usize = 9100;

pub fn save(nodes: usize, path: &Path) -> Result<()> {
    let file = File::create(path)?;
    write(nodes, BufWriter::new(&file))?;
    // Writing it back would compete with the run.
    file.sync_all()?;
    eprintln!("the dump of {nodes} nodes has {} MB", file.metadata()?.len() / 1_000_000);
    Ok(())
}

fn write(nodes: usize, mut out: impl Write) -> Result<()> {
    let daemons = DAEMON_SETS.iter().enumerate().flat_map(|(index, name)| {
        let mut workload = Workload::new("kube-system", name, nodes);
        workload.spec.items_at("containers")[0].set("ports", host_port(TAKEN_PORT + index));
        workload.daemon_set()
    });
    let apps = (0..nodes * (PODS_ON_A_NODE - DAEMON_SETS.len()) / REPLICAS).flat_map(|app| {
        let workload = Workload::new(&format!("team-{}", app / APPS_IN_A_NAMESPACE), &format!("app-{app}"), REPLICAS);
        let pods = (0..REPLICAS).map(|replica| workload.running_pod(replica, (app * REPLICAS + replica) % nodes));
        [workload.deployment(pods.collect()), workload.service_and_budget()].concat()
    });
    let mut separator = "{\n    \"apiVersion\": \"v1\",\n    \"items\": [";
    for object in (0..nodes).map(node).chain(daemons).chain(apps).chain(stuck()) {
        let mut json = Vec::new();
        object.serialize(&mut Serializer::with_formatter(&mut json, PrettyFormatter::with_indent(b"    ")))?;
        write!(out, "{separator}\n        {}", String::from_utf8(json)?.replace('\n', "\n        "))?;
        separator = ",";
    }
    writeln!(out, "\n    ],\n    \"kind\": \"List\"\n}}")?;
    Ok(out.flush()?)
}

fn host_port(port: usize) -> Value {
    json!([{"containerPort": port, "hostPort": port, "protocol": "TCP"}])
}

fn stuck() -> Vec<Value> {
    let [mut too_big, mut mistyped, mut port_taken, crashing] = STUCK.map(|name| Workload::new("team-0", name, 1));
    too_big.spec.items_at("containers")[0].set("resources", json!({"requests": {"cpu": "64"}}));
    mistyped.spec.set("nodeSelector", json!({"pool": "generel"}));
    port_taken.spec.items_at("containers")[0].set("ports", host_port(TAKEN_PORT));
    let pending = [too_big, mistyped, port_taken].map(|workload| workload.deployment(vec![workload.pending_pod()]));
    [pending.concat(), crashing.deployment(vec![crashing.crashing_pod()])].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dump_is_one_list_with_pods_of_about_ten_kilobytes() {
        let mut text = Vec::new();
        write(10, &mut text).unwrap();
        let list: Value = serde_json::from_slice(&text).unwrap();
        let pods = list["items"].items().iter().filter(|item| item["kind"] == "Pod").count();
        assert_eq!(pods, 10 * PODS_ON_A_NODE + STUCK.len());
        assert!((10_000..13_000).contains(&(text.len() / pods)), "{} bytes for each pod", text.len() / pods);
    }
}
