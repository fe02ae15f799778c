//! Room for real containers: namespaces of every kind but users', and a cgroup, which all go when the work ends.
//!
//! Inside, the network is a loopback link, and every process, mount and cgroup that shows is the work's own.

mod cgroups;

use std::{env, ffi::OsStr, process::Command, time::Duration};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::process::Process;
use cgroups::Cgroups;

const LIMIT: Duration = Duration::from_secs(10 * 60);
const MARK: &str = "XTASK_ENCLOSED";
const UNSHARE: &str = "unshare --mount --net --cgroup --pid --uts --ipc --fork --kill-child --mount-proc";

pub fn ensure_possible() -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "real containers need root: run this with sudo");
    Ok(())
}

/// Guards work that must never meet the machine's own network and mounts.
pub fn ensure_inside() -> Result<()> {
    ensure!(env::var_os(MARK).is_some(), "this runs only in an enclosure, which xtask makes itself");
    Ok(())
}

/// Runs xtask again in a new enclosure, and returns what it printed.
pub async fn run_this_program(arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<String> {
    ensure_possible()?;
    let (folder, cgroups) = (TempDir::with_prefix("enclosure-")?, Cgroups::create()?);
    // The shell stays as process 1, to reap orphans.
    let inside =
        format!("umount -Rl /sys; mount -t sysfs sysfs /sys\n{}\nip link set lo up\n\"$@\"; exit", cgroups.mounting()?);
    let outside = format!("{}\nexec {UNSHARE} sh -ec {} sh \"$@\"", cgroups.joining()?, shlex::try_quote(&inside)?);
    std::fs::write(folder.path().join("enclose"), outside)?;

    let mut command = Command::new("sh");
    command
        .args(["-e", "enclose"])
        .arg(env::current_exe()?)
        .args(arguments)
        .env(MARK, "1")
        .env("RUST_LIB_BACKTRACE", "0");
    // No proxy can be reached from there.
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
        command.env_remove(name);
    }
    Process::spawn(&mut command, folder.path())?.finish_within(LIMIT).await?.quiet_success()
}
