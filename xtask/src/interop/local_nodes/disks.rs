//! The class `standard`, whose disks are folders on local nodes.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use anyhow::{Result, ensure};
use serde_json::json;

use super::lab::Lab;
use super::storage::{claim_spec, claimed};
use super::survival::kill_server;
use crate::{interop::expect, poll};

fn folder_of(lab: &Lab<'_>, volume: &str) -> PathBuf {
    lab.sandbox.cluster_file("local-nodes/disks").join(volume)
}

async fn soon_gone(lab: &Lab<'_>, volume: &str) -> Result<()> {
    lab.kubectl.soon_refuses(&format!("get pv/{volume}"), &["NotFound"]).await
}

pub async fn a_stateful_set_keeps_its_files_until_its_claim_goes(lab: &Lab<'_>) -> Result<()> {
    let labels = json!({"app": "db"});
    let spec = json!({"containers": [lab.user_of_data()], "securityContext": {"runAsUser": 1000, "fsGroup": 2000}});
    let set = json!({
        "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec("-", "Filesystem")}],
    });
    lab.create(json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": set}))
        .await?;
    lab.wait("statefulset/db", "jsonpath={.status.readyReplicas}=1").await?;
    expect::reads(&lab.sh("db-0", "echo one > /data/rows; stat -c %u:%g /data/rows").await?, "1000:2000")?;
    let (volume, node) = (lab.volume_of("data-db-0").await?, lab.get("pod/db-0", ".spec.nodeName").await?);
    expect::mentions(
        &lab.get(&format!("pv/{volume}"), ".spec.nodeAffinity").await?,
        &["kubernetes.io/hostname", &node],
    )?;

    lab.kubectl.run("delete pod db-0").await?;
    lab.wait("statefulset/db", "jsonpath={.status.readyReplicas}=1").await?;
    poll::eventually(async || expect::reads(&lab.sh("db-0", "cat /data/rows").await?, "one")).await?;
    kill_server(lab).await?;
    lab.sandbox.up("").await?;
    lab.sh("db-0", "echo two >> /data/rows").await?;
    lab.down("").await?;
    lab.sandbox.up("").await?;
    lab.wait_for_container("db-0", "restartCount", "1").await?;
    poll::eventually(async || expect::reads(&lab.sh("db-0", "cat /data/rows").await?, "one two")).await?;

    let (folder, outside) = (folder_of(lab, &volume), lab.sandbox.folder().join("outside"));
    fs::create_dir_all(outside.join("kept"))?;
    symlink(&outside, folder.join("link"))?;
    lab.kubectl.run("delete statefulset/db pvc/data-db-0").await?;
    soon_gone(lab, &volume).await?;
    ensure!(!folder.exists() && outside.join("kept").exists(), "not just the volume's own folder was removed");
    Ok(())
}

/// It has the cluster's metrics to itself.
pub async fn each_operation_on_a_disk_is_counted(lab: &Lab<'_>) -> Result<()> {
    let counts = async || {
        let metrics = lab.kubectl.run("get --raw /metrics").await?;
        let lines = metrics.lines().filter(|it| it.starts_with("storage_operation_duration_seconds_count"));
        let count = |operation| {
            let line = lines.clone().find(|it| it.contains(&format!(r#""volume_{operation}",status="success""#)));
            line.and_then(|line| line.rsplit(' ').next()?.parse().ok()).unwrap_or(0)
        };
        anyhow::Ok(["provision", "attach", "mount", "detach", "delete"].map(count))
    };
    let before = counts().await?;
    let volumes =
        json!([{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("-", "Filesystem")}}}]);
    lab.start("passing", lab.user_of_data(), json!({"volumes": volumes})).await?;
    let volume = lab.volume_of("passing-data").await?;
    lab.kubectl.run("delete pod passing").await?;
    soon_gone(lab, &volume).await?;
    let after = counts().await?;
    ensure!(after == before.map(|count: u32| count + 1), "the counts went from {before:?} to {after:?}");
    Ok(())
}

pub async fn a_retained_disk_keeps_its_folder_and_its_mount_options(lab: &Lab<'_>) -> Result<()> {
    let class = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: kept}, \
                 provisioner: disk.coracle.dev, reclaimPolicy: Retain, mountOptions: [noexec]}";
    lab.kubectl.apply(class).await?;
    lab.create_claim("kept", claim_spec("kept", "Filesystem")).await?;
    lab.start("keeper", lab.user_of_data(), json!({"volumes": claimed("kept")})).await?;
    expect::mentions(&lab.sh("keeper", "echo kept > /data/file; grep ' /data ' /proc/mounts").await?, &["noexec"])?;
    let volume = lab.volume_of("kept").await?;
    lab.kubectl.run("delete pod/keeper pvc/kept").await?;
    lab.kubectl.run(&format!("delete pv/{volume}")).await?;
    expect::reads(&fs::read_to_string(folder_of(lab, &volume).join("file"))?, "kept")
}
