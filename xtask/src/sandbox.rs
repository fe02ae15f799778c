//! A temporary home in which coracle and its clients run, apart from the user's own files.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{client::Client, process::Process};

/// The cluster's folder, relative to the sandbox.
pub const CLUSTER: &str = "cluster";

/// A command that finds its home, caches and kubeconfig nowhere but in `folder` and `kubeconfig`.
pub fn isolated(program: &Path, folder: &Path, kubeconfig: &Path) -> Command {
    let mut command = Command::new(program);
    command.env("HOME", folder.join("home")).env("KUBECONFIG", kubeconfig);
    for name in ["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "KUBECACHEDIR", "KUBERC"] {
        command.env_remove(name);
    }
    command.env_remove("KOPS_CLUSTER_NAME").env_remove("KOPS_STATE_STORE");
    command
}

/// Room for one coracle cluster. Dropping it stops the cluster and removes the folder.
pub struct Sandbox {
    binary: PathBuf,
    folder: TempDir,
}

impl Sandbox {
    pub fn new(binary: &Path) -> Result<Self> {
        let folder = TempDir::with_prefix("coracle-")?;
        fs::create_dir(folder.path().join("home"))?;
        Ok(Self { binary: std::path::absolute(binary)?, folder })
    }

    /// Starts coracle in the sandbox. White space separates the `arguments`.
    pub fn spawn(&self, arguments: &str) -> Result<Process> {
        self.spawn_words(arguments.split_whitespace())
    }

    pub fn spawn_words<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> Result<Process> {
        Process::spawn(self.command().args(words), self.folder())
    }

    /// Starts or resumes the cluster, and returns what `up` printed.
    pub async fn up(&self, flags: &str) -> Result<String> {
        self.spawn(&format!("up --dir {CLUSTER} {flags}"))?.finish().await?.success()
    }

    pub fn binary(&self) -> &Path {
        &self.binary
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn cluster_file(&self, name: &str) -> PathBuf {
        self.folder().join(CLUSTER).join(name)
    }

    /// An administrator's client.
    pub fn client(&self) -> Result<Client> {
        Client::from_kubeconfig(&self.cluster_file("kubeconfig"))
    }

    pub fn server_id(&self) -> Result<u32> {
        let text = fs::read_to_string(self.cluster_file("pid")).context("reading the server's pid")?;
        Ok(text.trim().parse()?)
    }

    /// Leaves the files in place after the drop.
    pub fn keep(&mut self) {
        self.folder.disable_cleanup(true);
    }

    pub fn command(&self) -> Command {
        isolated(&self.binary, self.folder(), &self.cluster_file("kubeconfig"))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let Ok(id) = self.server_id() else { return };
        let status =
            self.command().args(["down", "--dir"]).arg(self.folder().join(CLUSTER)).stdout(Stdio::null()).status();
        if !status.is_ok_and(|status| status.success()) {
            eprintln!("warning: `coracle down` failed, so process {id} may still be running");
        }
    }
}
