//! Concurrent clients see one history, on every store.

use anyhow::Result;

use super::{Case, cases, kubectl::Kubectl};
use crate::{linearizability, sandbox::Sandbox};

pub(super) const CASES: &[Case] =
    cases![histories_in_memory_are_linearizable, histories_on_sqlite_are_linearizable, a_falsified_history_is_rejected];

async fn histories_in_memory_are_linearizable(sandbox: &Sandbox, _: &Kubectl) -> Result<()> {
    sandbox.up("--store memory").await?;
    linearizability::check(&[sandbox.cluster_file("kubeconfig")]).await
}

async fn histories_on_sqlite_are_linearizable(sandbox: &Sandbox, _: &Kubectl) -> Result<()> {
    sandbox.up("--store sqlite").await?;
    linearizability::check(&[sandbox.cluster_file("kubeconfig")]).await
}

async fn a_falsified_history_is_rejected(sandbox: &Sandbox, _: &Kubectl) -> Result<()> {
    sandbox.up("--store memory").await?;
    linearizability::check_the_check(&sandbox.cluster_file("kubeconfig")).await
}
