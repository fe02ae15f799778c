//! `coracle validate cluster`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Case, cases, expect, kubectl::Kubectl, shop};
use crate::{process::Outcome, sandbox::Sandbox};

pub(super) const CASES: &[Case] = cases![
    a_grown_cluster_is_valid,
    a_critical_pod_that_cannot_fit_is_named,
    a_control_plane_node_has_its_mirror_pods,
    a_machine_that_is_still_booting_is_named,
];

pub const TOO_BIG: &str = "
apiVersion: v1
kind: Pod
metadata: {name: giant, namespace: kube-system}
spec:
  priorityClassName: system-cluster-critical
  containers: [{name: giant, image: busybox, resources: {requests: {cpu: '64'}}}]
";

const CONTROL_PLANE: &str = "
apiVersion: coracle.dev/v1alpha1
kind: InstanceGroup
metadata: {name: control}
spec: {role: ControlPlane, machineType: t3.medium, minSize: 1, maxSize: 1}
";

const SLOW_GROUP: &str = "
apiVersion: coracle.dev/v1alpha1
kind: InstanceGroup
metadata: {name: slow}
spec: {machineType: t3.medium, minSize: 1, maxSize: 1, bootTime: 1h}
";

const PATIENTLY: &str = "--wait 30s --interval 200ms";

async fn a_grown_cluster_is_valid(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    shop::open(sandbox, kubectl).await?;
    let table = validate(sandbox, "").await?.success()?;
    expect::mentions(&table, &["INSTANCE GROUPS", "workers Node t3.medium 1 6 us-east-2a", "NODE STATUS", "is ready"])?;

    let report: Value = serde_json::from_str(&validate(sandbox, "-o json").await?.success()?)?;
    let ready = report["nodes"].as_array().into_iter().flatten().filter(|node| node["status"] == "True").count();
    ensure!(ready == 4 && report["failures"].is_null(), "unexpected report: {report}");
    Ok(())
}

async fn a_critical_pod_that_cannot_fit_is_named(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    shop::up(sandbox, kubectl).await?;
    kubectl.apply(TOO_BIG).await?;
    let message = r#"system-cluster-critical pod "giant" is pending"#;
    let table = validate(sandbox, "").await?.failure()?;
    expect::mentions(&table, &["VALIDATION ERRORS", &format!("Pod kube-system/giant {message}"), "Validation Failed"])?;

    let output = validate(sandbox, "-o json").await?.failure()?;
    let mut report: Value = serde_json::from_str(output.lines().next().unwrap_or_default())?;
    let causes = report["failures"][0].as_object_mut().and_then(|it| it.remove("causes")).unwrap_or_default();
    let is_explained = causes[0]["reason"] == "RequestTooLarge" && causes[0]["fixes"][0]["checked"] == true;
    ensure!(is_explained, "unexpected causes: {causes}");
    let failures = json!([{"type": "Pod", "name": "kube-system/giant", "message": message}]);
    ensure!(report["failures"] == failures, "unexpected report: {report}");

    kubectl.run("delete pod giant -n kube-system").await?;
    validate(sandbox, &format!("{PATIENTLY} --count 2")).await?.success().map(drop)
}

async fn a_control_plane_node_has_its_mirror_pods(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    kubectl.write("control.yaml", CONTROL_PLANE)?;
    sandbox.up("-f control.yaml").await?;
    expect::mentions(&validate(sandbox, PATIENTLY).await?.success()?, &["control ControlPlane", "control-plane True"])?;
    kubectl.shows("get pods -n kube-system", &["kube-apiserver-", "kube-controller-manager-", "kube-scheduler-"]).await
}

async fn a_machine_that_is_still_booting_is_named(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    sandbox.up("").await?;
    kubectl.apply(SLOW_GROUP).await?;
    kubectl.soon_counts("instances", 4).await?;
    expect::mentions(&validate(sandbox, "").await?.failure()?, &["Machine", "has not yet joined cluster"])
}

pub async fn validate(sandbox: &Sandbox, flags: &str) -> Result<Outcome> {
    sandbox.spawn(&format!("validate cluster {flags}"))?.finish().await
}
