//! A network namespace, where nothing but its own loopback can be reached, and a mount namespace.
//!
//! Webhooks and APIServices make the API server dial out, and a wrong address must not lead to a real machine.

use std::{env, process::Command};

use anyhow::{Context, Result, ensure};

const NEEDS: &str = "this needs a network namespace: `unshare`, `ip`, and leave to make user namespaces";

/// A command that runs xtask again in a new namespace.
pub fn this_program() -> Result<Command> {
    let trial = in_new_namespace().arg("true").output().context(NEEDS)?;
    ensure!(trial.status.success(), "{NEEDS}\n{}", String::from_utf8_lossy(&trial.stderr));
    let mut command = in_new_namespace();
    command.arg(env::current_exe()?).env("RUST_LIB_BACKTRACE", "0");
    Ok(command)
}

/// The program and its arguments come next.
fn in_new_namespace() -> Command {
    let mut command = Command::new("unshare");
    command.args([
        "--user",
        "--map-root-user",
        "--net",
        "--mount",
        "sh",
        "-c",
        r#"ip link set lo up && exec "$@""#,
        "sh",
    ]);
    // No proxy can be reached from there.
    command.env_remove("HTTPS_PROXY").env_remove("https_proxy");
    command
}
