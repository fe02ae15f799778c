//! `coracle up --from` and `--from-context`.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Case, cases, expect, kubectl::Kubectl};
use crate::{
    poll,
    sandbox::Sandbox,
    upstream::{Binaries, Upstream},
};

pub(super) const CASES: &[Case] = cases![
    a_pod_that_is_pending_in_a_log_runs_once_its_group_may_grow,
    a_twin_of_upstream_has_its_objects_and_leaves_it_alone,
    a_wrong_original_makes_no_cluster,
];

const PLACES: &str = "get pods -A -o custom-columns=N:.metadata.name,U:.metadata.uid,H:.spec.nodeName,P:.status.phase";
const GROWTH: &str = "
apiVersion: coracle.dev/v1alpha1
kind: InstanceGroup
metadata: {name: nodes-a}
spec: {maxSize: 2}
---
apiVersion: coracle.dev/v1alpha1
kind: Cluster
metadata: {name: twin}
spec: {clusterAutoscaler: {scanInterval: 100ms}}
";

const SHOP: &str = "
apiVersion: v1
kind: Node
metadata: {name: large}
status:
  allocatable: {cpu: '16', memory: 64Gi, pods: '110'}
  conditions: [{type: Ready, status: 'True'}]
---
apiVersion: v1
kind: Secret
metadata: {name: password}
stringData: {password: swordfish}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: web, image: web, env: [{name: P, valueFrom: {secretKeyRef: {name: password, key: password}}}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec: {containers: [{name: logs, image: logs}]}
";

/// What `kops validate cluster -v=10` prints of one node and two replicas that must be apart.
fn log() -> String {
    let room = json!({"cpu": "2", "memory": "3854320Ki", "pods": "110"});
    let labels = json!({"kubernetes.io/hostname": "i-1", "topology.kubernetes.io/zone": "us-east-2a"});
    let status = json!({"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]});
    let node = json!({"metadata": {"name": "i-1", "labels": labels}, "status": status});
    let pod = |name: &str, node: Option<&str>, phase: &str| {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "csi-1", "uid": "1", "controller": true});
        let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "csi"}}});
        json!({
            "metadata": {"name": name, "namespace": "kube-system", "labels": {"app": "csi"}, "ownerReferences": [owner]},
            "spec": {
                "nodeName": node, "priorityClassName": "system-cluster-critical", "containers": [{"name": "csi", "image": "csi"}],
                "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
            },
            "status": {"phase": phase},
        })
    };
    let answer = |plural: &str, kind: &str, items: Value| {
        let body = json!({"kind": kind, "apiVersion": "v1", "metadata": {}, "items": items});
        format!(
            "I0418 17:03:46.1 1 round_trippers.go:553] GET https://api.shop.example/api/v1/{plural} 200 OK in 9 milliseconds\n\
             I0418 17:03:46.2 1 request.go:1154] Response Body: {body}\n"
        )
    };
    answer("nodes", "NodeList", json!([node]))
        + &answer("pods", "PodList", json!([pod("csi-1-a", Some("i-1"), "Running"), pod("csi-1-b", None, "Pending")]))
        + "INSTANCE GROUPS\nNAME ROLE MACHINETYPE MIN MAX SUBNETS\nnodes-a Node t3.medium 1 1 us-east-2a\n\nNODE STATUS\n"
}

async fn a_pod_that_is_pending_in_a_log_runs_once_its_group_may_grow(
    sandbox: &Sandbox,
    kubectl: &Kubectl,
) -> Result<()> {
    kubectl.write("kops.log", &log())?;
    expect::mentions(&sandbox.up("--from kops.log").await?, &["1 node, 2 pods", "nodes-a (1)", "1 replicaset"])?;
    let places = kubectl.run(PLACES).await?;
    let report = sandbox.spawn("validate cluster")?.finish().await?.failure()?;
    expect::mentions(&report, &[r#"pod "csi-1-b" is pending"#])?;

    let again = async || sandbox.spawn("up --dir cluster --from kops.log")?.finish().await?.failure();
    expect::mentions(&again().await?, &["a twin must be new"])?;
    sandbox.spawn("down --dir cluster")?.finish().await?.success()?;
    expect::mentions(&again().await?, &["a twin must be new"])?;
    sandbox.up("").await?;
    kubectl.prints(PLACES, &places).await?;

    sandbox.spawn("down --dir cluster --delete")?.finish().await?.success()?;
    kubectl.write("growth.yaml", GROWTH)?;
    sandbox.up("--from kops.log -f growth.yaml").await?;
    kubectl.run("wait -n kube-system --for condition=Ready pod/csi-1-b").await?;
    kubectl.soon_counts("nodes", 2).await
}

async fn a_twin_of_upstream_has_its_objects_and_leaves_it_alone(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    let binaries = Binaries::find_or_install()?;
    let mut upstream = Upstream::start(&binaries).await?;
    upstream.start_scheduler_and_controllers()?;
    let original = Kubectl::new(&binaries, sandbox.folder(), upstream.kubeconfig());
    poll::eventually(async || original.run("get serviceaccount default").await).await?;
    original.apply(SHOP).await?;
    original.soon_prints("get pods -o jsonpath={.items[*].spec.nodeName}", "large large large").await?;
    let (places, context) = (original.run(PLACES).await?, original.run("config current-context").await?);

    let mut up = sandbox.command();
    up.env("KUBECONFIG", upstream.kubeconfig()).args(["up", "--dir", "cluster", "--from-context", context.trim()]);
    let said = crate::process::Process::spawn(&mut up, sandbox.folder())?.finish().await?.quiet_success()?;
    expect::mentions(&said, &["1 node, 3 pods", "stood in: 1 secret"])?;
    kubectl.prints(PLACES, &places).await?;
    kubectl.prints("get secret password -o jsonpath={.data}", r#"{"password":""}"#).await?;

    // Neither rolls when it is woken.
    kubectl.run("label node large woken=true").await?;
    kubectl.run("scale deployment web --replicas 3").await?;
    kubectl.soon_counts("pods --field-selector status.phase=Running", 1).await?;
    kubectl.soon_counts("replicasets,controllerrevisions", 2).await?;
    let later = kubectl.run(PLACES).await?;
    ensure!(places.split_whitespace().all(|word| later.contains(word)), "{places}\nhas become\n{later}");
    original.prints(PLACES, &places).await
}

async fn a_wrong_original_makes_no_cluster(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    kubectl.write("kops.log", &log())?;
    kubectl.write("cut.json", r#"{"kind": "List", "items": [{"kind": "#)?;
    kubectl.write("typo.yaml", &GROWTH.replace("maxSize: 2", "maxSize: 0"))?;
    kubectl.write("local.yaml", &GROWTH.replace("maxSize: 2", "provider: local"))?;
    for (flags, words) in [
        ("--from absent.json", "cannot read absent.json"),
        ("--from cut.json", "cut.json, line 1"),
        ("--from-context absent", r#"the context "absent""#),
        ("--from kops.log -f typo.yaml", "typo.yaml"),
        ("--from kops.log -f local.yaml", "the original's containers"),
    ] {
        expect::mentions(&sandbox.spawn(&format!("up --dir cluster {flags}"))?.finish().await?.failure()?, &[words])?;
        ensure!(!fs::exists(sandbox.folder().join("cluster"))?, "{flags} made a folder");
    }
    sandbox.spawn("up --dir cluster --from kops.log --nodes 2")?.finish().await?.exit_with(2).map(drop)
}
