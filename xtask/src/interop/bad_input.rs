//! What `up` and `serve` refuse, and how they say so.

use std::{fs, net::TcpListener};

use anyhow::{Result, ensure};

use super::{Case, cases, expect, kubectl::Kubectl};
use crate::sandbox::{CLUSTER, Sandbox};

pub(super) const CASES: &[Case] = cases![
    a_broken_manifest_is_located_and_starts_nothing,
    a_taken_port_is_refused,
    a_second_server_on_one_folder_is_refused,
    a_newer_data_format_is_refused,
];

/// Line 11 is the first of the group's spec.
const SOUND_START: &str = "\
apiVersion: v1
kind: ConfigMap
metadata:
  name: sound
---
apiVersion: coracle.dev/v1alpha1
kind: InstanceGroup
metadata:
  name: workers
spec:
";

async fn a_broken_manifest_is_located_and_starts_nothing(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let faults = [
        ("  minSize: 1\n  maxSzie: 2\n", "broken.yaml:12", "spec.maxSzie"),
        ("  maxSize: 2\n  minSize: one\n", "broken.yaml:12", "spec.minSize"),
        ("  minSize: -1\n  maxSize: 2\n", "broken.yaml:11", "spec.minSize"),
        ("  minSize: 1\n  minSize: 2\n", "broken.yaml:12", "minSize"),
    ];
    for (spec, place, field) in faults {
        kubectl.write("broken.yaml", &format!("{SOUND_START}{spec}  machineType: t3.medium\n"))?;
        refuses(sandbox, "up", "-f broken.yaml", &[place, field]).await?;
        ensure!(sandbox.server_id().is_err(), "a server started despite {field}");
    }
    sandbox.up("").await?;
    kubectl.refuses("get configmap sound", &["NotFound"]).await
}

async fn a_taken_port_is_refused(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let holder = TcpListener::bind("127.0.0.1:0")?;
    let port = holder.local_addr()?.port().to_string();
    refuses(sandbox, "up", &format!("--port {port}"), &[&port, "in use"]).await?;
    drop(holder);
    sandbox.up(&format!("--port {port}")).await?;
    kubectl.shows("cluster-info", &[&format!("https://127.0.0.1:{port}")]).await
}

async fn a_second_server_on_one_folder_is_refused(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    sandbox.up("").await?;
    let first = sandbox.server_id()?;
    refuses(sandbox, "serve", "", &[CLUSTER, "already"]).await?;
    ensure!(sandbox.server_id()? == first, "the refused server replaced the pid file");
    kubectl.prints("get --raw /readyz", "ok").await
}

async fn a_newer_data_format_is_refused(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    sandbox.up("").await?;
    kubectl.run("create configmap kept").await?;
    sandbox.spawn(&format!("down --dir {CLUSTER}"))?.finish().await?.success()?;

    let file = sandbox.cluster_file("format");
    let current = fs::read(&file)?;
    fs::write(&file, "9999\n")?;
    refuses(sandbox, "up", "", &["format", "9999", "newer"]).await?;

    fs::write(&file, current)?;
    sandbox.up("").await?;
    kubectl.prints("get configmap kept -o name", "configmap/kept").await
}

async fn refuses(sandbox: &Sandbox, command: &str, flags: &str, cause: &[&str]) -> Result<()> {
    expect::mentions(&sandbox.spawn(&format!("{command} --dir {CLUSTER} {flags}"))?.finish().await?.failure()?, cause)
}
