//! The cluster and the workload that most cases share.

use anyhow::Result;

use super::kubectl::Kubectl;
use crate::sandbox::Sandbox;

const CLUSTER: &str = "
apiVersion: coracle.dev/v1alpha1
kind: Cluster
metadata: {name: shop}
spec:
  clusterAutoscaler: {scanInterval: 1s}
---
apiVersion: coracle.dev/v1alpha1
kind: InstanceGroup
metadata: {name: workers}
spec: {machineType: t3.medium, minSize: 1, maxSize: 6, zones: [us-east-2a]}
";

/// A t3.medium has two CPUs, so each replica needs a node of its own.
pub const WEB: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: nginx:1.28
          resources: {requests: {cpu: 1200m}}
";

pub const WEB_PODS: &str = "pods -l app=web";
pub const WORKERS: &str = "nodes -l coracle.dev/instance-group=workers";

/// Starts a cluster with one node, in a group that may grow to six.
pub async fn up(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    kubectl.write("shop.yaml", CLUSTER)?;
    sandbox.up("-f shop.yaml").await.map(drop)
}

/// Starts that cluster, and rolls out [`WEB`] on it.
pub async fn open(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    up(sandbox, kubectl).await?;
    kubectl.apply(WEB).await?;
    rolled_out(kubectl).await
}

pub async fn rolled_out(kubectl: &Kubectl) -> Result<()> {
    kubectl.shows("rollout status deployment/web --timeout 60s", &[r#"deployment "web" successfully rolled out"#]).await
}
