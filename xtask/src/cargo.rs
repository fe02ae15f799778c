//! Builds the workspace's programs, and asks cargo about it.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

#[derive(Deserialize)]
struct Message {
    executable: Option<PathBuf>,
}

pub fn workspace() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// What cargo prints. White space separates the `arguments`.
pub fn output(arguments: &str) -> Result<String> {
    let output = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(arguments.split_whitespace())
        .current_dir(workspace())
        .stderr(Stdio::inherit())
        .output()
        .context("running cargo")?;
    ensure!(output.status.success(), "`cargo {arguments}` failed");
    Ok(String::from_utf8(output.stdout)?)
}

/// Builds the program that `package` is named for, and returns its path.
pub fn program(package: &str, profile: &str) -> Result<PathBuf> {
    let messages = output(&format!(
        "build --locked --package {package} --bin {package} --profile {profile} --message-format=json-render-diagnostics"
    ))?;
    let messages = serde_json::Deserializer::from_str(&messages).into_iter::<Message>();
    messages.flatten().find_map(|message| message.executable).context("cargo named no program")
}
