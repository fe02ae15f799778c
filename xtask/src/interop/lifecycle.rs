//! Starting and stopping.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::{Case, cases, expect, kubectl::Kubectl, shop};
use crate::{
    poll,
    sandbox::{CLUSTER, Sandbox},
};

pub(super) const CASES: &[Case] = cases![
    up_returns_with_three_ready_nodes,
    serve_runs_in_the_foreground,
    down_then_up_keeps_every_object_and_uid,
    down_with_delete_removes_the_cluster,
    a_named_cluster_has_a_context_until_it_is_deleted,
    the_example_grows_and_validates,
];

async fn up_returns_with_three_ready_nodes(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    expect::mentions(&sandbox.up("").await?, &["kubeconfig", "simulated"])?;
    ensure!(fs::read_dir(sandbox.folder().join("home"))?.next().is_none(), "`up --dir` wrote in the home folder");
    let readiness = r#"get nodes -o jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}"#;
    kubectl.prints(readiness, "True True True").await
}

async fn a_named_cluster_has_a_context_until_it_is_deleted(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let coracle = async |arguments| sandbox.spawn(arguments)?.finish().await?.success();
    kubectl.run("config set-context other --cluster other").await?;
    coracle("up --name shop").await?;
    let while_it_runs = async {
        kubectl.prints("config current-context", "coracle-shop").await?;
        kubectl.soon_counts("nodes", 3).await?;
        expect::mentions(&coracle("list").await?, &["shop running https://127.0.0.1:"])?;
        expect::mentions(&coracle("kubeconfig --name shop").await?, &["client-key-data"])
    }
    .await;
    coracle("down --name shop --delete").await?;
    while_it_runs?;
    kubectl.prints("config get-contexts -o name", "other").await
}

async fn the_example_grows_and_validates(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    kubectl.write("shop.yaml", include_str!("../../../examples/shop.yaml"))?;
    sandbox.up("-f shop.yaml").await?;
    sandbox.spawn("validate cluster --wait 1m --interval 200ms")?.finish().await?.success()?;
    kubectl.soon_counts(shop::WORKERS, 4).await
}

async fn serve_runs_in_the_foreground(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let server = sandbox.spawn(&format!("serve --dir {CLUSTER}"))?;
    // Without a kubeconfig, kubectl would try whatever listens on its default port.
    poll::eventually(async || sandbox.client()).await?;
    kubectl.soon_counts("nodes", 3).await?;
    signal(server.id(), Signal::TERM)?;
    server.finish().await?.success().map(drop)
}

async fn down_then_up_keeps_every_object_and_uid(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    shop::open(sandbox, kubectl).await?;
    kubectl.run("create secret generic password --from-literal key=value").await?;
    let kinds = kubectl.run("api-resources --verbs list -o name").await?;
    // A restart may add events.
    let kinds: Vec<_> = kinds.lines().filter(|kind| !kind.starts_with("events")).collect();
    let columns = "KIND:.kind,NAMESPACE:.metadata.namespace,NAME:.metadata.name,UID:.metadata.uid,NODE:.spec.nodeName";
    let inventory = format!("get {} --all-namespaces -o custom-columns={columns}", kinds.join(","));
    let before = kubectl.run(&inventory).await?;
    expect::mentions(&before, &["Pod default web-", "Secret default password", "InstanceGroup <none> workers"])?;

    let client = sandbox.client()?;
    sandbox.spawn(&format!("down --dir {CLUSTER}"))?.finish().await?.success()?;
    ensure!(client.connect().await.is_err(), "the server still answers after `down`");
    sandbox.up("").await?;

    shop::rolled_out(kubectl).await?;
    let after = kubectl.run(&inventory).await?;
    let (before, after): (BTreeSet<_>, BTreeSet<_>) = (before.lines().collect(), after.lines().collect());
    ensure!(before == after, "these differ: {:#?}", before.symmetric_difference(&after).collect::<Vec<_>>());

    kubectl.run("scale deployment web --replicas 5").await?;
    shop::rolled_out(kubectl).await
}

async fn down_with_delete_removes_the_cluster(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    sandbox.up("").await?;
    kubectl.run("create configmap old").await?;
    sandbox.spawn(&format!("down --dir {CLUSTER} --delete"))?.finish().await?.success()?;
    ensure!(!sandbox.cluster_file("kubeconfig").exists(), "the kubeconfig is still there");
    sandbox.up("").await?;
    kubectl.refuses("get configmap old", &["NotFound"]).await
}

pub fn signal(id: u32, signal: Signal) -> Result<()> {
    Ok(kill_process(Pid::from_raw(id.try_into()?).context("0 is no process id")?, signal)?)
}
