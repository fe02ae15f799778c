//! `coracle test`.

use std::fs;

use anyhow::{Result, ensure};

use super::{Case, cases, expect, kubectl::Kubectl};
use crate::sandbox::{CLUSTER, Sandbox};

pub(super) const CASES: &[Case] = cases![
    a_failure_is_told_reported_and_repeated_byte_for_byte,
    a_wrong_file_stops_every_scenario,
    a_live_cluster_is_played_on_and_left_as_it_was,
];

const WEB: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web, resources: {requests: {cpu: 500m}}}]}
";

const TOO_MANY: &str = "\
scenario: <b>Too many</b>
cluster: {nodes: 1, apply: web.yaml}
steps:
  - scale: {kind: deploy, name: web, replicas: 5}
  - assert: {kind: Pod, ready: true}
";

const LIVE: &str = "\
scenario: live
cluster: {nodes: 2, apply: web.yaml}
steps:
  - assert: {kind: Pod, selector: app=web, ready: true, count: 2}
  - patch: {kind: ConfigMap, name: mine, with: {data: {a: changed, b: added}}}
  - scale: {kind: deploy, name: web, replicas: 3}
  - drain: {hosting: {selector: app=web}, limit: 1}
    as: node
  - error: {kind: Pod, selector: app=web, node: $node}
  - log: {nodes: $node, line: 'task docker:7 blocked for more than 120 seconds.'}
  - assert:
      - {event: TaskHung, about: node/$node, count: 1}
      - {metric: problem_counter, labels: {reason: TaskHung}, rise: 1}
      - {kind: Pod, selector: app=web, ready: true, count: 3}
      - {validate: passes}
  - partition: $node
  - assert: {kind: ConfigMap, name: mine, match: {data: {a: kept}}}
    timeout: 1s
";

fn write(sandbox: &Sandbox, scenario: &str) -> Result<()> {
    let folder = sandbox.folder().join("my tests");
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("web.yaml"), WEB)?;
    Ok(fs::write(folder.join("a.yaml"), scenario)?)
}

async fn failure(sandbox: &Sandbox, flags: &str) -> Result<String> {
    sandbox.spawn_words(["test", "my tests"].into_iter().chain(flags.split_whitespace()))?.finish().await?.failure()
}

async fn a_failure_is_told_reported_and_repeated_byte_for_byte(sandbox: &Sandbox, _: &Kubectl) -> Result<()> {
    write(sandbox, TOO_MANY)?;
    let told = [
        "step my tests/a.yaml:5",
        "expected within 1m: {kind: Pod, ready: true}",
        "seen 4 of 5 match",
        "cause no node has room",
        "rerun coracle test 'my tests/a.yaml' --seed 3",
        "1 failed, 0 passed",
    ];
    expect::mentions(&failure(sandbox, "--seed 3 --trace 1.jsonl --junit out/junit.xml --report site").await?, &told)?;
    failure(sandbox, "--seed 3 --trace 2.jsonl").await?;

    let read = |name| fs::read_to_string(sandbox.folder().join(name));
    ensure!(read("1.jsonl")?.lines().count() > 100 && read("1.jsonl")? == read("2.jsonl")?, "the traces differ");
    expect::mentions(&read("out/junit.xml")?, &["failures=\"1\"", "&lt;b&gt;Too many", "4 of 5 match"])?;
    expect::mentions(&read("site/index.html")?, &["&lt;b&gt;Too many", "FailedScheduling", "<svg"])
}

async fn a_wrong_file_stops_every_scenario(sandbox: &Sandbox, _: &Kubectl) -> Result<()> {
    expect::mentions(&failure(sandbox, "").await?, &["cannot read my tests"])?;
    write(sandbox, TOO_MANY)?;
    expect::mentions(&failure(sandbox, "--focus few").await?, &["leave none"])?;
    fs::write(sandbox.folder().join("my tests/b.yaml"), "scenario: b\r\nsteps:\r\n  - slep: 1s\r\n")?;
    expect::reads(
        &failure(sandbox, "").await?,
        "error: my tests/b.yaml:3: steps[0].slep: unknown key: did you mean sleep?",
    )
}

async fn a_live_cluster_is_played_on_and_left_as_it_was(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    sandbox.up("--nodes 2").await?;
    kubectl.run("create configmap mine --from-literal a=kept").await?;
    write(sandbox, LIVE)?;
    let printed = failure(sandbox, &format!("--kubeconfig {CLUSTER}/kubeconfig")).await?;
    expect::mentions(&printed, &["a.yaml:17", "data.a is changed, not kept", "--kubeconfig"])?;

    kubectl.prints("get deployments,pods,nodefaults -o name", "").await?;
    kubectl.prints("get configmap mine -o jsonpath={.data}", r#"{"a":"kept"}"#).await?;
    kubectl.prints("get nodes -o jsonpath={..unschedulable}", "").await
}
