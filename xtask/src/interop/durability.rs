//! Crashes, a full disk, damaged files and backups.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::PermissionsExt,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use http::Method;
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};
use serde_json::{Value, json};

use super::{Case, cases, expect, kubectl::Kubectl};
use crate::{
    client::{items, revision},
    crash,
    process::Outcome,
    sandbox::{CLUSTER, Sandbox},
};

pub(super) const CASES: &[Case] = cases![
    kills_lose_and_double_nothing,
    damaged_files_are_reported_and_a_backup_mends_them,
    a_bad_backup_or_a_missing_word_destroys_nothing,
];
/// One mounts a disk, and one needs its port to stay free.
pub(super) const ISOLATED_CASES: &[Case] =
    cases![a_full_disk_refuses_writes_and_recovers, a_backup_of_a_busy_cluster_is_of_one_revision];

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

const SLOW_START: &str = "
apiVersion: coracle.dev/v1alpha1
kind: InstanceGroup
metadata: {name: slow}
spec: {minSize: 2, maxSize: 2, bootTime: 1s}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: nginx}]}
";

fn map(name: &str) -> Value {
    json!({"metadata": {"name": name}, "data": {"text": "precious"}})
}

async fn coracle(sandbox: &Sandbox, arguments: &str) -> Result<Outcome> {
    sandbox.spawn(&format!("{arguments} --dir {CLUSTER}"))?.finish().await
}

async fn kills_lose_and_double_nothing(sandbox: &Sandbox, _: &Kubectl) -> Result<()> {
    crash::survive(sandbox, 4, drop).await
}

/// The disk fills while machines boot, so their nodes and pods are left for after the recovery.
async fn a_full_disk_refuses_writes_and_recovers(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let disk = sandbox.folder().join(CLUSTER);
    fs::create_dir(&disk)?;
    mount("tmpfs", &disk, "tmpfs", MountFlags::empty(), c"size=32m").context("mounting a small disk")?;
    sandbox.up("--nodes 0").await?;
    let mut connection = sandbox.client()?.connect().await?;
    connection.expect(Method::POST, MAPS, &map("before")).await?;
    kubectl.apply(SLOW_START).await?;

    let ballast = sandbox.cluster_file("ballast");
    let filled = io::copy(&mut io::repeat(1), &mut File::create(&ballast)?);
    ensure!(filled.is_err_and(|error| error.kind() == ErrorKind::StorageFull), "the disk did not fill");
    let padded = json!({"metadata": {"name": "during"}, "data": {"text": "x".repeat(500_000)}});
    let (code, refusal) = connection.answer(Method::POST, MAPS, &padded).await?;
    ensure!(code == 500, "a write to a full disk got {code}");
    expect::mentions(&refusal["message"].to_string(), &["state.db", "disk is full"])?;
    tokio::time::sleep(Duration::from_millis(1500)).await;
    kubectl.shows("get configmaps", &["before"]).await?;
    coracle(sandbox, "backup rescue").await?.success()?;

    fs::remove_file(ballast)?;
    kubectl.shows("rollout status deployment/web --timeout 60s", &["successfully"]).await?;
    kubectl.soon_counts("nodes", 2).await?;
    connection.expect(Method::POST, MAPS, &map("after")).await?;
    coracle(sandbox, "down").await?.success()?;
    sandbox.up("").await?;
    kubectl.prints("get configmaps -o jsonpath={..metadata.name}", "after before kube-root-ca.crt").await?;
    coracle(sandbox, "down").await?.success()?;
    Ok(unmount(&disk, UnmountFlags::DETACH)?)
}

/// The store's own tests have more kinds of damage to the database.
async fn damaged_files_are_reported_and_a_backup_mends_them(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    sandbox.up("--nodes 0").await?;
    sandbox.client()?.connect().await?.expect(Method::POST, MAPS, &map("kept")).await?;
    coracle(sandbox, "down").await?.success()?;
    coracle(sandbox, "backup saved").await?.success()?;

    let (database, keys) = (sandbox.cluster_file("state.db"), sandbox.cluster_file("keys.json"));
    let altered = |path, after: &str, distance: usize| {
        let mut bytes = fs::read(path)?;
        let places = (0..bytes.len()).filter(|&place| bytes[place..].starts_with(after.as_bytes()));
        for place in Vec::from_iter(places) {
            bytes[place + distance] = if bytes[place + distance] == b'A' { b'B' } else { b'A' };
        }
        anyhow::Ok(Some(bytes))
    };
    for (file, damaged, cause) in [
        (&keys, None, "keys.json are lost or damaged"),
        (&keys, Some(b"{".to_vec()), "keys.json are lost or damaged"),
        (&keys, altered(&keys, "BEGIN CERTIFICATE", 270)?, "keys.json are lost or damaged"),
        (&keys, altered(&keys, "BEGIN PRIVATE KEY", 80)?, "keys.json are lost or damaged"),
        (&database, None, "state.db is damaged: the file is missing"),
        (&database, altered(&database, "precious", 0)?, "checksum"),
    ] {
        let sound = fs::read(file)?;
        damaged.as_ref().map_or_else(|| fs::remove_file(file), |bytes| fs::write(file, bytes))?;
        expect::mentions(&coracle(sandbox, "up").await?.failure()?, &[cause, "coracle restore"])?;
        ensure!(fs::read(file).ok() == damaged, "{} was overwritten", file.display());
        fs::write(file, sound)?;
    }
    [database, keys].iter().try_for_each(|file| fs::write(file, "rubbish"))?;
    coracle(sandbox, "restore saved --replace").await?.success()?;
    sandbox.up("").await?;
    kubectl.prints("get configmap kept -o jsonpath={.data.text}", "precious").await
}

async fn a_backup_of_a_busy_cluster_is_of_one_revision(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    sandbox.up("").await?;
    let old_client = sandbox.client()?;
    let mut connection = old_client.connect().await?;
    let mut written = vec![connection.expect(Method::POST, MAPS, &map("map-0")).await?];
    let mut backup = sandbox.spawn(&format!("backup saved --dir {CLUSTER}"))?;
    let mut is_running = true;
    while is_running {
        is_running = backup.ensure_running().is_ok();
        written.push(connection.expect(Method::POST, MAPS, &map(&format!("map-{}", written.len()))).await?);
    }
    let report = backup.finish().await?.success()?;
    let saved_at: u64 = report.split([' ', ',']).nth(5).context("no revision")?.parse().context(report.clone())?;
    ensure!(fs::metadata(sandbox.folder().join("saved"))?.permissions().mode() & 0o777 == 0o600, "others can read it");
    let last = revision(&connection.read(MAPS).await?)?;

    // Into an empty folder, where nothing tells how far the revisions had got.
    let port = fs::read_to_string(sandbox.cluster_file("port"))?;
    coracle(sandbox, "down --delete").await?.success()?;
    coracle(sandbox, "restore saved").await?.success()?;
    fs::write(sandbox.cluster_file("port"), port)?;
    sandbox.up("").await?;

    let mut connection = old_client.connect().await?;
    let restored = connection.read(&format!("{MAPS}?fieldSelector=metadata.name!%3Dkube-root-ca.crt")).await?;
    written.retain(|map| revision(map).is_ok_and(|revision| revision <= saved_at));
    written.sort_by_key(|map| map["metadata"]["name"].to_string());
    let metadata = |maps: &[Value]| Vec::from_iter(maps.iter().map(|map| map["metadata"].clone()));
    ensure!(metadata(items(&restored)) == metadata(&written), "these are not the objects of revision {saved_at}");
    for old in [saved_at, last] {
        let event = old_client.watch(&format!("{MAPS}?"), old).await?.next().await?;
        ensure!(event["object"]["code"] == 410, "a watch from before the restore got {event}");
    }
    kubectl.run("create deployment web --image nginx").await?;
    kubectl.shows("rollout status deployment/web --timeout 60s", &["successfully"]).await
}

async fn a_bad_backup_or_a_missing_word_destroys_nothing(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    sandbox.up("--store memory --nodes 0").await?;
    coracle(sandbox, "backup saved").await?.success()?;
    let mut connection = sandbox.client()?.connect().await?;
    connection.expect(Method::POST, MAPS, &map("later")).await?;

    expect::mentions(&coracle(sandbox, "restore saved").await?.failure()?, &["already", "--replace"])?;
    let sound = fs::read(sandbox.folder().join("saved"))?;
    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    for (bytes, cause) in [
        (&flipped[..], "damaged"),
        (&sound[..sound.len() - 1], "cut short"),
        (&sound[..sound.len() / 2], "cut short"),
        (b"my notes", "not a backup"),
    ] {
        fs::write(sandbox.folder().join("bad"), bytes)?;
        expect::mentions(&coracle(sandbox, "restore bad --replace").await?.failure()?, &[cause])?;
    }
    expect::mentions(&coracle(sandbox, "backup bad").await?.failure()?, &["would be overwritten"])?;
    connection.read(&format!("{MAPS}/later")).await?;

    kubectl.run("create clusterrole paths --verb get --non-resource-url *").await?;
    kubectl.run("create clusterrolebinding paths --clusterrole paths --user reader").await?;
    kubectl.refuses("get --raw /coracle/v1/snapshot --as reader", &["system:masters"]).await?;

    coracle(sandbox, "restore saved --replace").await?.success()?;
    sandbox.up("").await?;
    kubectl.refuses("get configmap later", &["NotFound"]).await
}
