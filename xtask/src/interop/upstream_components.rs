//! Upstream's own scheduler and controller manager, as clients of a bare coracle.

use anyhow::Result;

use super::{Case, cases, kubectl::Kubectl, shop};
use crate::{
    sandbox::{CLUSTER, Sandbox},
    upstream::{self, Binaries},
};

pub(super) const CASES: &[Case] = cases![they_run_and_collect_a_deployment];

const NODE: &str = "
apiVersion: v1
kind: Node
metadata: {name: large}
status:
  allocatable: {cpu: '16', memory: 64Gi, pods: '110'}
  conditions: [{type: Ready, status: 'True'}]
";

async fn they_run_and_collect_a_deployment(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    sandbox.up("--disable scheduler,controllers").await?;
    let binaries = Binaries::find_or_install()?;
    let flags = format!("--kubeconfig={CLUSTER}/kubeconfig --secure-port=0");
    let _scheduler = upstream::spawn(&binaries, "kube-scheduler", sandbox.folder(), &flags)?;
    let flags = format!("{flags} --node-monitor-grace-period=1h");
    let _controllers = upstream::spawn(&binaries, "kube-controller-manager", sandbox.folder(), &flags)?;

    kubectl.apply(NODE).await?;
    kubectl.apply(shop::WEB).await?;
    kubectl.soon_prints("get pods -o jsonpath={.items[*].spec.nodeName}", "large large large large").await?;
    kubectl.run("delete deployment web").await?;
    kubectl.soon_counts("replicasets", 0).await
}
