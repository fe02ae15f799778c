//! Runs the real kubectl against one cluster. White space separates arguments, and nothing quotes it.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};

use super::expect;
use crate::{client::Client, poll, process::Process, sandbox, upstream::Binaries};

#[derive(Clone)]
pub struct Kubectl {
    program: PathBuf,
    folder: PathBuf,
    kubeconfig: PathBuf,
    variables: &'static [(&'static str, &'static str)],
}

impl Kubectl {
    pub fn new(binaries: &Binaries, folder: &Path, kubeconfig: PathBuf) -> Self {
        Self { program: binaries.path("kubectl"), folder: folder.to_owned(), kubeconfig, variables: &[] }
    }

    /// A kubectl that has this token and no other credential.
    pub async fn with_token(&self, token: &str) -> Result<Self> {
        let other = Self { kubeconfig: self.folder.join("token.kubeconfig"), ..self.clone() };
        fs::copy(&self.kubeconfig, &other.kubeconfig)?;
        other.run(&format!("config set-credentials bearer --token {token}")).await?;
        other.run("config set-context --current --user bearer").await?;
        Ok(other)
    }

    /// Another program that is used like kubectl, with another kubeconfig.
    pub fn replaced(&self, program: PathBuf, kubeconfig: PathBuf) -> Self {
        Self { program, kubeconfig, ..self.clone() }
    }

    /// Helm, on the same cluster and in the same folder.
    pub fn helm(&self) -> Self {
        Self { program: self.program.with_file_name("helm"), ..self.clone() }
    }

    /// A kubectl that does not try WebSocket.
    pub fn over_spdy(&self) -> Self {
        let variables = &[("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "false"), ("KUBECTL_PORT_FORWARD_WEBSOCKETS", "false")];
        Self { variables, ..self.clone() }
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    /// For the requests that kubectl will not send.
    pub fn client(&self) -> Result<Client> {
        Client::from_kubeconfig(&self.kubeconfig)
    }

    /// Writes a file in the folder where commands run.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.folder.join(name), text)?)
    }

    pub fn spawn(&self, arguments: &str) -> Result<Process> {
        self.spawn_words(arguments.split_whitespace())
    }

    pub fn spawn_words(&self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Process> {
        self.spawn_reading(words, Stdio::null())
    }

    pub fn spawn_reading(&self, words: impl IntoIterator<Item: AsRef<OsStr>>, input: Stdio) -> Result<Process> {
        let mut command = sandbox::isolated(&self.program, &self.folder, &self.kubeconfig);
        Process::spawn_reading(command.args(words).envs(self.variables.iter().copied()), &self.folder, input)
    }

    /// The output of a command that must succeed.
    pub async fn run(&self, arguments: &str) -> Result<String> {
        self.spawn(arguments)?.finish().await?.success()
    }

    pub async fn apply(&self, manifest: &str) -> Result<String> {
        self.write("manifest.yaml", manifest)?;
        self.run("apply -f manifest.yaml").await
    }

    /// The command succeeds and prints each of `parts`.
    pub async fn shows(&self, arguments: &str, parts: &[&str]) -> Result<()> {
        expect::mentions(&self.run(arguments).await?, parts).with_context(|| format!("kubectl {arguments}"))
    }

    /// The command succeeds and prints just `expected`.
    pub async fn prints(&self, arguments: &str, expected: &str) -> Result<()> {
        expect::reads(&self.run(arguments).await?, expected).with_context(|| format!("kubectl {arguments}"))
    }

    pub async fn soon_prints(&self, arguments: &str, expected: &str) -> Result<()> {
        poll::eventually(async || self.prints(arguments, expected).await).await
    }

    /// The command fails and prints each of `parts`.
    pub async fn refuses(&self, arguments: &str, parts: &[&str]) -> Result<()> {
        let output = self.spawn(arguments)?.finish().await?.failure()?;
        expect::mentions(&output, parts).with_context(|| format!("kubectl {arguments}"))
    }

    pub async fn soon_refuses(&self, arguments: &str, parts: &[&str]) -> Result<()> {
        poll::eventually(async || self.refuses(arguments, parts).await).await
    }

    /// Waits until `get SELECTION` finds just `count` objects.
    pub async fn soon_counts(&self, selection: &str, count: usize) -> Result<()> {
        poll::eventually(async || {
            let table = self.run(&format!("get {selection} --no-headers")).await?;
            ensure!(table.lines().count() == count, "expected {count} of `{selection}`, got:\n{table}");
            Ok(())
        })
        .await
    }
}
