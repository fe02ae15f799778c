//! A user's shell, with kubectl and coracle pointed at one cluster.

use std::{
    env,
    ffi::OsString,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::{
    poll,
    process::{Outcome, Process},
    sandbox,
    upstream::Binaries,
};

const PATIENCE: Duration = Duration::from_secs(45);
const PAUSE: Duration = Duration::from_millis(400);

/// What the cases' scripts may call.
const FUNCTIONS: &str = r#"
ready() { kubectl rollout status --timeout 30s "$@"; }
node_of() { kubectl get pods -l "app=$1" -o 'jsonpath={.items[0].spec.nodeName}'; }
pod_of() { kubectl get pods -l "app=$1" -o 'jsonpath={.items[0].metadata.name}'; }
drain() { kubectl drain --ignore-daemonsets --force --timeout 30s "$@"; }
pin() {
  kubectl wait --for condition=Ready ig --all; NODE=$(kubectl get nodes -o 'jsonpath={.items[0].metadata.name}')
  sed "s/[$]NODE/$NODE/g" pinned.json | kubectl create -f -
}
nodes() { test "$(kubectl get nodes -o name | wc -l)" -eq "$1"; }
"#;

pub struct Session {
    folder: PathBuf,
    kubeconfig: PathBuf,
    path: OsString,
    /// The functions, and the variables that the set-up has left.
    preamble: String,
}

#[derive(Deserialize)]
pub struct Answer {
    pub findings: Vec<Finding>,
}

#[derive(Deserialize)]
pub struct Finding {
    object: Subject,
    pub reason: String,
    pub message: String,
    pub details: Vec<String>,
    pub fixes: Vec<Fix>,
}

#[derive(Deserialize)]
struct Subject {
    kind: String,
    name: String,
}

#[derive(Deserialize)]
pub struct Fix {
    pub summary: String,
    pub checked: bool,
    pub commands: Vec<String>,
}

impl Answer {
    pub fn finding(&self, title: &str) -> Result<&Finding> {
        self.findings.iter().find(|it| it.title() == title).with_context(|| format!("{title} was not found"))
    }
}

impl Finding {
    /// The names of nodes differ from run to run, and are left out.
    pub fn title(&self) -> String {
        match &self.object {
            Subject { kind, .. } if kind.ends_with("Node") => format!("{} {kind}", self.reason),
            Subject { kind, name } => format!("{} {kind}/{name}", self.reason),
        }
    }
}

impl Session {
    pub async fn open(
        folder: &Path,
        kubeconfig: PathBuf,
        binary: &Path,
        binaries: &Binaries,
        setup: &str,
    ) -> Result<Self> {
        let programs = folder.join("home");
        symlink(std::path::absolute(binary)?, programs.join("coracle"))?;
        symlink(binaries.path("kubectl"), programs.join("kubectl"))?;
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([programs].into_iter().chain(env::split_paths(&inherited)))?;
        let session = Self { folder: folder.to_owned(), kubeconfig, path, preamble: FUNCTIONS.to_owned() };
        session.run(&format!("set -a\n{setup}\nexport -p > variables")).await.context("setting up")?;
        Ok(Self { preamble: format!("{FUNCTIONS}. ./variables"), ..session })
    }

    async fn finish(&self, script: &str) -> Result<Outcome> {
        let mut command = sandbox::isolated(Path::new("sh"), &self.folder, &self.kubeconfig);
        // As a variable the preamble stays out of the title of a failure.
        command.env("PATH", &self.path).env("PREAMBLE", &self.preamble);
        Process::spawn(command.args(["-ec", &format!("eval \"$PREAMBLE\"; {script}")]), &self.folder)?.finish().await
    }

    pub async fn run(&self, script: &str) -> Result<String> {
        self.finish(script).await?.success()
    }

    pub async fn run_until_it_works(&self, script: &str) -> Result<()> {
        ensure!(!script.is_empty(), "the case does not say what a cure is");
        poll::until(PATIENCE, PAUSE, async || self.run(script).await.map(drop)).await
    }

    /// Asks until the cluster has come to a state whose answer passes `judge`.
    pub async fn ask_until(&self, question: &str, judge: impl Fn(&Answer) -> Result<()>) -> Result<Answer> {
        let attempt = async || {
            let output = self.run(&format!("coracle why -o json {question} || echo \"exit $?\"")).await?;
            let json = output.strip_suffix("exit 1\n").unwrap_or(&output);
            let answer: Answer = serde_json::from_str(json)?;
            ensure!(answer.findings.is_empty() == (json == output), "the exit code does not go with the findings");
            judge(&answer).map(|()| answer)
        };
        match poll::until(PATIENCE, PAUSE, attempt).await {
            Ok(answer) => Ok(answer),
            Err(error) => {
                let text = self.run(&format!("coracle why {question} 2>&1 || true")).await?;
                Err(error.context(format!("coracle why {question}\n{text}")))
            }
        }
    }
}
