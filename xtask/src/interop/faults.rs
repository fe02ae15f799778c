//! `coracle node`, and the problem detector.

use anyhow::{Context, Result};

use super::{Case, cases, expect, kubectl::Kubectl};
use crate::sandbox::{CLUSTER, Sandbox};

pub(super) const CASES: &[Case] = cases![
    a_partition_outlasts_a_restart_until_it_is_healed,
    lines_and_checks_become_conditions_events_and_metrics,
    a_wrong_node_is_named,
];

const PLUGINS: &str = r#"{
  "plugin": "custom", "source": "clock", "pluginConfig": {"invoke_interval": "30s"},
  "conditions": [{"type": "NTPProblem", "reason": "NTPIsUp", "message": "up"}],
  "rules": [{"type": "permanent", "condition": "NTPProblem", "reason": "NTPIsDown", "path": "/plugins/ntp.sh"}]
}"#;

pub(super) async fn says(sandbox: &Sandbox, arguments: &str, expected: &str) -> Result<()> {
    expect::mentions(&sandbox.spawn(arguments)?.finish().await?.success()?, &[expected])
}

pub(super) async fn refuses(sandbox: &Sandbox, arguments: &str, expected: &str) -> Result<()> {
    expect::mentions(&sandbox.spawn(arguments)?.finish().await?.failure()?, &[expected])
}

/// As `node/NAME`.
async fn only_node(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<String> {
    sandbox.up("--nodes 1").await?;
    Ok(kubectl.run("get nodes -o name").await?.lines().next().context("there is no node")?.to_owned())
}

async fn a_partition_outlasts_a_restart_until_it_is_healed(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let node = only_node(sandbox, kubectl).await?;
    kubectl.run("run web --image web").await?;
    kubectl.run("wait pod/web --for condition=Ready").await?;
    says(sandbox, "node partition --zone us-east-2a", &format!("{node} partitioned")).await?;
    kubectl.run("delete pod web --wait=false").await?;
    sandbox.spawn(&format!("down --dir {CLUSTER}"))?.finish().await?.success()?;
    refuses(sandbox, &format!("node heal {node}"), "cannot reach the cluster").await?;
    sandbox.up("").await?;
    kubectl.shows("get nodefaults", &["Partitioned"]).await?;
    kubectl.refuses("logs web", &["no agent answers"]).await?;
    kubectl.shows("get pod web", &["Terminating"]).await?;

    says(sandbox, "node heal -l coracle.dev/instance-group=nodes", &format!("{node} healed")).await?;
    kubectl.soon_refuses("get pod web", &["NotFound"]).await?;
    says(sandbox, &format!("node kill {node} --dir {CLUSTER}"), &format!("{node} killed")).await?;
    refuses(sandbox, &format!("node heal {node}"), "lost for good").await
}

async fn lines_and_checks_become_conditions_events_and_metrics(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let node = only_node(sandbox, kubectl).await?;
    let configure = "create configmap node-problem-detector-config -n kube-system --from-file clock.json";
    kubectl.write("clock.json", &PLUGINS.replace("30s", "often"))?;
    kubectl.refuses(configure, &["data[clock.json].pluginConfig.invoke_interval"]).await?;
    kubectl.write("clock.json", PLUGINS)?;
    kubectl.run(configure).await?;

    sandbox.spawn_words(["node", "log", &node, "Remounting filesystem read-only"])?.finish().await?.success()?;
    refuses(sandbox, &format!("node check {node} npt.sh --exit 1"), "known: /plugins/ntp.sh").await?;
    says(sandbox, &format!("node check {node} ntp.sh --exit 1 --output adrift"), "check set").await?;
    kubectl.run(&format!("wait {node} --for condition=ReadonlyFilesystem")).await?;
    kubectl.run(&format!("wait {node} --for condition=NTPProblem")).await?;
    kubectl.soon_counts("events --field-selector source=clock,reason=NTPIsDown", 1).await?;
    let labels = format!(r#"node="{}",reason="NTPIsDown""#, node.trim_start_matches("node/"));
    let series =
        [format!("problem_counter{{{labels}}} 1"), format!(r#"problem_gauge{{{labels},type="NTPProblem"}} 1"#)];
    kubectl.shows("get --raw /metrics", &series.each_ref().map(String::as_str)).await?;
    kubectl.shows("explain nodefault.spec.partitioned", &["cut off from the API"]).await
}

async fn a_wrong_node_is_named(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let node = only_node(sandbox, kubectl).await?;
    kubectl.apply("{apiVersion: v1, kind: Node, metadata: {name: other}}").await?;
    refuses(sandbox, &format!("node kill {node} nobody"), r#"there is no node "nobody""#).await?;
    refuses(sandbox, "node kill other", r#"node "other" is not coracle's"#).await?;
    refuses(sandbox, "node kill -l pool=batch", "no node of coracle's matches pool=batch").await?;
    kubectl.prints("get nodefaults -o name", "").await
}
