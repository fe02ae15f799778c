//! `coracle clock`.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use http::Method;
use serde_json::{Value, json};

use super::faults::{refuses, says};
use super::{Case, cases, kubectl::Kubectl};
use crate::client::{items, revision};
use crate::poll;
use crate::sandbox::{CLUSTER, Sandbox};

pub(super) const CASES: &[Case] = cases![
    cron_jobs_run_and_idle_nodes_go_while_the_rest_stay_ready,
    clients_keep_their_watches_and_tokens_and_go_on_writing,
    the_offset_outlasts_a_crash_and_a_backup,
    a_local_group_is_refused_even_while_it_does_not_run,
];

const CLOCK: &str = "/coracle/v1/clock";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const GROUP: &str = "{apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: workers},
  spec: {machineType: t3.medium, minSize: 1, maxSize: 3}}";
/// Each pod needs a node of its own.
const WEB: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {
  replicas: 2, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}},
  spec: {containers: [{name: web, image: web, resources: {requests: {cpu: 1500m}}}]}}}}";
const CRON_JOB: &str = "{apiVersion: batch/v1, kind: CronJob, metadata: {name: report}, spec: {
  schedule: '*/5 * * * *', successfulJobsHistoryLimit: 10,
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: report}]}}}}}}";

async fn cron_jobs_run_and_idle_nodes_go_while_the_rest_stay_ready(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    kubectl.write("cluster.yaml", &format!("{GROUP}\n---\n{WEB}"))?;
    sandbox.up("-f cluster.yaml").await?;
    says(sandbox, "clock", "the same as its machine's").await?;
    says(sandbox, "clock advance 1m", "1m ahead").await?;
    kubectl.soon_counts("nodes", 2).await?;
    kubectl.run("scale deployment web --replicas 1").await?;
    kubectl.apply(CRON_JOB).await?;

    says(sandbox, "clock advance 30m", "31m ahead").await?;
    let mut connection = sandbox.client()?.connect().await?;
    let jobs = connection.read("/apis/batch/v1/jobs").await?;
    // Real time passes too, and may bring one more.
    ensure!((6..=7).contains(&items(&jobs).len()), "expected a Job for each five minutes: {jobs}");
    for job in items(&jobs) {
        let created = job["metadata"]["creationTimestamp"].as_str().unwrap_or_default();
        ensure!(matches!(created.get(15..16), Some("0" | "5")), "a Job was made out of its minute, at {created}");
    }
    ensure!(items(&connection.read("/api/v1/nodes").await?).len() == 1, "the idle node is still there");
    kubectl.shows("get nodes", &[" Ready "]).await?;
    kubectl.shows("get deployment web", &["1/1", "31m"]).await?;
    kubectl.prints("get events -A -o name --field-selector reason=NodeNotReady", "").await
}

async fn clients_keep_their_watches_and_tokens_and_go_on_writing(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    sandbox.up("--nodes 1").await?;
    let client = sandbox.client()?;
    let mut connection = client.connect().await?;
    let earlier_token = kubectl.run("create token default --duration 10m").await?;
    let before = revision(&connection.read(MAPS).await?)?;
    let mut watch = client.watch("/api/v1/secrets?timeoutSeconds=600", before).await?;

    let is_done = Cell::new(false);
    let write = async |number: usize| {
        let mut connection = client.connect().await?;
        connection.expect(Method::POST, MAPS, &json!({"metadata": {"name": format!("busy-{number}")}})).await?;
        for count in (0..).take_while(|count| *count < 100 || !is_done.get()) {
            let patch = json!({"data": {"count": count.to_string()}});
            connection.expect(Method::PATCH, &format!("{MAPS}/busy-{number}"), &patch).await?;
        }
        anyhow::Ok(())
    };
    let advance = async {
        let advance = || says(sandbox, "clock advance 1h", "ahead");
        tokio::try_join!(advance(), advance()).inspect(|_| is_done.set(true))
    };
    tokio::try_join!(try_join_all((0..4).map(write)), advance)?;
    says(sandbox, "clock", " 2h ahead").await?;

    kubectl.run("create secret generic late").await?;
    ensure!(watch.next().await?["object"]["metadata"]["name"] == "late", "the watch did not go on");
    ensure!(client.watch(&format!("{MAPS}?"), before).await?.next().await?["type"] == "ADDED", "history was lost");
    let mut account = client.with_token(earlier_token.trim().to_owned())?.connect().await?;
    account.read("/api").await?;
    for path in [&format!("{CLOCK}?advance=1h"), "/coracle/v1/reset", "/coracle/v1/points"] {
        ensure!(account.answer(Method::POST, path, &Value::Null).await?.0 == 403, "{path} is open to anyone");
    }
    kubectl.prints("get events -A -o name --field-selector reason=NodeNotReady", "").await?;
    refuses(sandbox, "clock advance 32d", "at most 31 days").await
}

async fn the_offset_outlasts_a_crash_and_a_backup(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    sandbox.up("--nodes 1").await?;
    says(sandbox, &format!("clock --dir {CLUSTER} advance 20m"), "20m ahead").await?;
    says(sandbox, &format!("backup saved --dir {CLUSTER}"), "Saved").await?;
    let offset = async || {
        let reading = sandbox.client()?.connect().await?.read(CLOCK).await?;
        reading["offsetSeconds"].as_f64().context("the clock has no offset")
    };

    let abandoned = sandbox.spawn("clock advance 31d")?;
    poll::eventually(async || (offset().await? > 7200.).then_some(()).context("the clock has not moved")).await?;
    drop(abandoned);
    says(sandbox, "clock advance 0", "ahead").await?;
    let reached = offset().await?;
    ensure!(reached < 31. * 86_400., "the advance went on without its client");
    super::reset::crash_and_resume(sandbox).await?;
    ensure!(offset().await? == reached, "the offset is no longer {reached}");
    kubectl.shows("get nodes", &[" Ready "]).await?;

    says(sandbox, &format!("restore saved --replace --dir {CLUSTER}"), "").await?;
    refuses(sandbox, "clock", "cannot reach the cluster").await?;
    sandbox.up("").await?;
    says(sandbox, "clock", " 20m ahead").await
}

async fn a_local_group_is_refused_even_while_it_does_not_run(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    sandbox.up("--disable controllers").await?;
    kubectl.apply(&GROUP.replace("machineType: t3.medium", "provider: local")).await?;
    refuses(sandbox, "clock advance 1m", "the group workers has local nodes").await
}
