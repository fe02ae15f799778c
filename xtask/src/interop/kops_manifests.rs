//! kOps' own manifests, in `up -f` and in scenarios.

use anyhow::{Result, ensure};

use super::{Case, cases, expect, kubectl::Kubectl};
use crate::sandbox::{CLUSTER, Sandbox};

pub(super) const CASES: &[Case] = cases![what_kops_prints_becomes_a_cluster, a_scenario_applies_what_kops_prints];

const KOPS_CLUSTER: &str = "\
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {creationTimestamp: '2025-01-01T00:00:00Z', generation: 3, name: shop.example.com}
spec:
  channel: stable
  clusterAutoscaler: {enabled: true, cpuRequest: 100m}
  subnets: [{name: one, zone: eu-west-1a, type: Private}, {name: two, zone: eu-west-1b, type: Private}]
---
{apiVersion: kops.k8s.io/v1alpha2, kind: SSHCredential, metadata: {creationTimestamp: null, name: admin}}
";

const GROUPS: &str = "\
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {creationTimestamp: null, name: masters.one}
spec: {role: Master, image: ubuntu, machineType: m3.medium, subnets: [one]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: batch, labels: {kops.k8s.io/cluster: shop.example.com}}
spec: {role: Node, image: ubuntu, machineType: m5.large, minSize: 0, maxSize: 2, subnets: [two]}
";

const SCENARIO: &str = "\
scenario: a pod brings a node
cluster: {apply: [groups.yaml, cluster.yaml]}
steps:
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: job}
      spec: {nodeSelector: {kops.k8s.io/instancegroup: batch}, containers: [{name: job, image: job}]}
  - assert: {kind: Pod, name: job, ready: true}
  - apply: {apiVersion: kops.k8s.io/v1alpha2, kind: InstanceGroup, metadata: {name: more}, spec: {role: Node}}
  - assert: {kind: Node, ready: true, count: 4}
";

async fn what_kops_prints_becomes_a_cluster(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    kubectl.write("cluster.yaml", KOPS_CLUSTER)?;
    kubectl.write("groups.yaml", &GROUPS.replace("maxSize: 2", "maxSize: 2, taints: [batch]"))?;
    let up = async || sandbox.spawn(&format!("up --dir {CLUSTER} -f groups.yaml -f cluster.yaml"))?.finish().await;
    expect::mentions(&up().await?.failure()?, &["groups.yaml:9: InstanceGroup batch: spec.taints[0]"])?;
    ensure!(!sandbox.folder().join(CLUSTER).exists(), "a refusal has left a folder");

    kubectl.write("groups.yaml", GROUPS)?;
    let warnings = "
        warning: cluster.yaml:1: Cluster shop.example.com: not used: channel, clusterAutoscaler.cpuRequest
        warning: cluster.yaml:1: left out: SSHCredential admin
        warning: groups.yaml:1: InstanceGroup masters.one: m3.medium is an unknown machine type, and by its name has 1 CPU and 4 GiB
        warning: groups.yaml:1: 2 InstanceGroups: not used: image";
    expect::reads(&up().await?.log()?, warnings)?;
    let labels = "kops.k8s.io/instancegroup,topology.kubernetes.io/zone,node.kubernetes.io/instance-type";
    kubectl
        .shows(&format!("get nodes -L {labels}"), &["Ready control-plane", "masters.one eu-west-1a m3.medium"])
        .await?;
    kubectl.shows("get ig", &["batch Node m5.large 0 2 0 0 Ready eu-west-1b"]).await
}

async fn a_scenario_applies_what_kops_prints(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    for (name, text) in [("cluster.yaml", KOPS_CLUSTER), ("groups.yaml", GROUPS), ("scenario.yaml", SCENARIO)] {
        kubectl.write(name, text)?;
    }
    let output = sandbox.spawn("test scenario.yaml")?.finish().await?.exit_with(0)?;
    expect::mentions(&output, &["1 passed", "groups.yaml:1: 2 InstanceGroups: not used: image"])
}
