//! Builds the workspace's programs.

use std::{
    env,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

#[derive(Deserialize)]
struct Message {
    executable: Option<PathBuf>,
}

/// Builds the program that `package` is named for, and returns its path.
pub fn program(package: &str, profile: &str) -> Result<PathBuf> {
    let output = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["build", "--package", package, "--bin", package, "--profile", profile])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit())
        .output()
        .context("running cargo")?;
    ensure!(output.status.success(), "{package} does not build");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Message>();
    messages.flatten().find_map(|message| message.executable).context("cargo named no program")
}
