//! `coracle down`: stops a cluster, and perhaps removes it.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use coracle_cluster::files::{self, DataFolder};
use coracle_cluster::{kubeconfig, local};
use rustix::process::{Pid, Signal, kill_process};

use crate::location::{Location, holds_cluster};
use crate::user_kubeconfig;

pub const EXAMPLES: &str = "Examples:
  coracle down                        `coracle up` resumes it
  coracle down --name big --delete";

/// After each signal, the folder's lock is looked at this many times, this far apart.
const PATIENCE: (u32, Duration) = (5000, Duration::from_millis(2));

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: Location,
    /// Also remove its objects, its images, its keys and its context
    #[arg(long)]
    delete: bool,
}

pub fn run(Args { location, delete }: &Args) -> Result<ExitCode> {
    if *delete && !holds_cluster(&location.folder()?)? {
        writeln!(io::stdout(), "There is no cluster {location}.")?;
        return Ok(ExitCode::SUCCESS);
    }
    let folder = location.existing_folder()?;
    halt(&folder)?;
    let etcd_flags = std::fs::read_to_string(folder.join(files::ETCD)).ok();
    if *delete {
        files::remove(&folder).with_context(|| format!("cannot remove {}", folder.display()))?;
        if location.name().is_some() {
            user_kubeconfig::edit(|config| kubeconfig::remove(config, &location.context()))?;
        }
    }
    let report = match (etcd_flags.as_deref().map(str::trim), delete) {
        (None, true) => format!("The cluster {location} is deleted."),
        (None, false) => format!("The cluster {location} is stopped. `coracle up{}` resumes it.", location.flag()),
        (Some(flags), _) => format!(
            "The server {location} is {}. Its cluster's objects and keys stay in etcd ({flags}).",
            if *delete { "deleted" } else { "stopped" }
        ),
    };
    writeln!(io::stdout(), "{report}")?;
    Ok(ExitCode::SUCCESS)
}

/// Stops the server and the containers, if there are any.
pub fn halt(folder: &Path) -> Result<()> {
    if DataFolder::is_locked(folder) {
        stop(folder)?;
    }
    if folder.join(files::LOCAL_NODES).exists() {
        // The lock keeps a new server from adopting what is being removed.
        local::sweep(DataFolder::open(folder)?.path()).context("cannot stop the local nodes")?;
    }
    Ok(())
}

/// Killing is safe, too: every acknowledged write is on the disk.
fn stop(folder: &Path) -> Result<()> {
    let file = folder.join(files::PID);
    let number =
        std::fs::read_to_string(&file).ok().and_then(|text| text.trim().parse().ok()).filter(|&number| number > 0);
    let pid = number.and_then(Pid::from_raw).with_context(|| format!("{} does not name the server", file.display()))?;
    for signal in [Signal::TERM, Signal::KILL] {
        kill_process(pid, signal).with_context(|| format!("cannot signal process {pid}"))?;
        for _ in 0..PATIENCE.0 {
            std::thread::sleep(PATIENCE.1);
            if !DataFolder::is_locked(folder) {
                return Ok(());
            }
        }
    }
    bail!("process {pid} does not stop")
}
