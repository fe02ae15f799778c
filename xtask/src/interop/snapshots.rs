//! `coracle validate cluster` on what the real kubectl prints and logs, and as a user who may read little.

use anyhow::{Context, Result};
use serde_json::json;

use super::validation::{TOO_BIG, validate};
use super::{Case, cases, expect, kubectl::Kubectl};
use crate::sandbox::Sandbox;

pub(super) const CASES: &[Case] = cases![
    every_form_of_dump_tells_the_same,
    credentials_may_come_from_a_program,
    a_restricted_user_is_told_what_was_not_checked
];

const FAILURE: &str = r#"Pod kube-system/giant system-cluster-critical pod "giant" is pending"#;

async fn every_form_of_dump_tells_the_same(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    sandbox.up("--nodes 2").await?;
    kubectl.run("run web --image nginx").await?;
    kubectl.run("wait --for condition=Ready pod/web").await?;
    kubectl.apply(TOO_BIG).await?;
    let check = async |path: &str| {
        let report = validate(sandbox, &format!("--from {path}")).await?.failure()?;
        expect::mentions(&report, &[FAILURE, "node True"])
    };
    for form in ["json", "yaml"] {
        for command in ["get nodes,all,events.events.k8s.io,secrets,ig -A", "cluster-info dump", "cluster-info dump -A"]
        {
            kubectl.write("dump", &kubectl.run(&format!("{command} -o {form}")).await?)?;
            check("dump").await.with_context(|| format!("{command} -o {form}"))?;
        }
        kubectl.run(&format!("cluster-info dump -o {form} --output-directory {form}")).await?;
        check(form).await?;
        kubectl.write("nodes", &kubectl.run(&format!("get nodes -o {form}")).await?)?;
        kubectl.write("pods", &kubectl.run(&format!("get pods -A -o {form}")).await?)?;
        check("nodes --from pods").await?;
    }

    let save_log = async |flags: &str| {
        let outcome = kubectl.spawn(&format!("get nodes,pods -A --chunk-size 1 {flags}"))?.finish().await?;
        kubectl.write("log", &outcome.log()?)
    };
    save_log("-o name -v=10").await?;
    check("log").await?;
    for (flags, advice) in [("-o name -v=8", "again with -v=10"), ("-v=10", "with `-o json`")] {
        save_log(flags).await?;
        expect::mentions(&validate(sandbox, "--from log").await?.failure()?, &[advice])?;
    }
    Ok(())
}

async fn credentials_may_come_from_a_program(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    sandbox.up("").await?;
    kubectl.run("create serviceaccount robot").await?;
    kubectl.run("create clusterrolebinding robot --clusterrole cluster-admin --serviceaccount default:robot").await?;
    let version = "client.authentication.k8s.io/v1beta1";
    let status = json!({"token": kubectl.run("create token robot").await?.trim()});
    kubectl
        .write("credential", &json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string())?;
    kubectl
        .run(&format!(
            "config set-credentials robot --exec-command cat --exec-arg credential --exec-api-version {version}"
        ))
        .await?;
    let cluster = kubectl.run("config view -o jsonpath={.clusters[0].name}").await?;
    kubectl.run(&format!("config set-context robot --user robot --cluster {cluster}")).await?;
    expect::mentions(&validate(sandbox, "robot").await?.success()?, &["Your cluster robot is ready"])
}

async fn a_restricted_user_is_told_what_was_not_checked(sandbox: &Sandbox, kubectl: &Kubectl) -> Result<()> {
    sandbox.up("").await?;
    kubectl.apply(TOO_BIG).await?;
    kubectl.run("create serviceaccount reader").await?;
    kubectl.with_token(kubectl.run("create token reader").await?.trim()).await?;
    let as_reader = async || validate(sandbox, "--kubeconfig token.kubeconfig").await?.failure();
    expect::mentions(
        &as_reader().await?,
        &["NOT CHECKED", "nodes is forbidden", "pods is forbidden", "Validation Failed"],
    )?;

    kubectl.run("create role reader -n kube-system --verb list --resource pods").await?;
    kubectl.run("create rolebinding reader -n kube-system --role reader --serviceaccount default:reader").await?;
    expect::mentions(&as_reader().await?, &[FAILURE, "nodes is forbidden", "only those in kube-system"])
}
