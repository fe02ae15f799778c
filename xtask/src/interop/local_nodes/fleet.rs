//! Local nodes come, go and fail.

use anyhow::{Result, ensure};
use serde_json::json;

use super::lab::Lab;
use crate::{interop::expect, poll};

pub const MIXED: &str = "
apiVersion: coracle.dev/v1alpha1
kind: Cluster
metadata: {name: mixed}
spec:
  clusterAutoscaler: {scanInterval: 1s}
---
apiVersion: coracle.dev/v1alpha1
kind: InstanceGroup
metadata: {name: real}
spec: {provider: local, machineType: t3.medium, minSize: 1, maxSize: 3}
---
apiVersion: coracle.dev/v1alpha1
kind: InstanceGroup
metadata: {name: staged}
spec: {provider: simulated, machineType: t3.medium, minSize: 0, maxSize: 3}
";

pub async fn both_kinds_of_group_grow_and_a_local_one_shrinks(lab: &Lab<'_>) -> Result<()> {
    // A t3.medium has two CPUs, so each replica needs a node of its own.
    let large = || lab.server(json!({"resources": {"requests": {"cpu": "1200m"}}}));
    let on = |group| json!({"nodeSelector": {"coracle.dev/instance-group": group}});
    let local_nodes = "nodes -l !coracle.dev/simulated";
    lab.kubectl.soon_counts("nodes", 1).await?;
    tokio::try_join!(lab.deploy("real", 2, large(), on("real")), lab.deploy("staged", 1, large(), on("staged")))?;
    lab.kubectl.soon_counts(local_nodes, 2).await?;
    for pod in lab.get("pods -l app=real", ".items[*].metadata.name").await?.split(' ') {
        lab.soon_answers(&lab.address(pod).await?, pod).await?;
    }
    lab.kubectl.refuses("exec deployment/staged -- true", &["simulated"]).await?;

    let haste = json!({"spec": {"clusterAutoscaler": {"scaleDownUnneededTime": "1s", "scaleDownDelayAfterAdd": "0s"}}});
    lab.kubectl.run("scale deployment/real --replicas 1").await?;
    lab.kubectl.run(&format!("patch cluster mixed --type merge -p {haste}")).await?;
    lab.kubectl.soon_counts(local_nodes, 1).await?;
    lab.sh("deployment/real", "true").await.map(drop)
}

pub async fn a_partition_cuts_a_node_off_and_its_pod_is_replaced(lab: &Lab<'_>) -> Result<()> {
    let impatient = json!({"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "tolerationSeconds": 0});
    lab.deploy("web", 1, lab.server(json!({})), json!({"tolerations": [impatient]})).await?;
    let name = lab.get("pods", ".items[0].metadata.name").await?;
    let pod = format!("pod/{name}");
    let (node, address) = (lab.get(&pod, ".spec.nodeName").await?, lab.address(&name).await?);
    lab.soon_answers(&address, &name).await?;

    lab.coracle(&format!("node partition {node}")).await?;
    poll::eventually(async || {
        ensure!(lab.fetch(&address).await.is_err(), "the pod of a partitioned node still answers");
        Ok(())
    })
    .await?;
    lab.wait(&pod, "jsonpath={.metadata.deletionTimestamp}").await?;
    lab.wait("deployment/web", "jsonpath={.status.readyReplicas}=1").await?;
    let elsewhere = format!("pods --field-selector spec.nodeName!={node}");
    let successor = lab.get(&elsewhere, ".items[0].metadata.name").await?;
    lab.soon_answers(&lab.address(&successor).await?, &successor).await?;

    lab.coracle(&format!("node heal {node}")).await?;
    lab.wait(&pod, "delete").await?;
    expect::reads(&lab.get("pods", ".items[*].metadata.name").await?, &successor)
}
