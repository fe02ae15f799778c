//! `coracle up`: runs `serve` in the background, and returns when it is ready.

use std::io::{self, Write};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use coracle_cluster::files::{self, DataFolder};

use super::serve::Args;

pub const EXAMPLES: &str = "Examples:
  coracle up                                 Three simulated nodes, and a context in your kubeconfig
  coracle up --name big --nodes 1000         Another cluster beside it
  coracle up --dir ./cluster -f shop.yaml    With groups and workloads; your kubeconfig is left alone
  coracle up --name twin --from dump.json    A simulated copy of another cluster
  sudo coracle up --provider local           Nodes that run real containers";

pub fn run(args: &Args) -> Result<ExitCode> {
    let (location, folder) = (&args.location, args.location.folder()?);
    args.original.check(location)?;
    if DataFolder::is_locked(&folder) {
        ensure!(
            args.files.is_empty(),
            "the cluster {location} is already running: use `kubectl apply -f`, or `coracle down{}` first",
            location.flag()
        );
        let kubeconfig = folder.join(files::KUBECONFIG);
        writeln!(
            io::stdout(),
            "The cluster {location} is already running, and is left as it is.\n  kubeconfig: {}",
            kubeconfig.display()
        )?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["serve", "--detach"]).args(std::env::args_os().skip(2)).stdout(Stdio::piped());
    let mut server = command.spawn().context("cannot start the server")?;
    let welcome = io::read_to_string(server.stdout.take().context("the server has no output")?)?;
    if welcome.is_empty() {
        // It has said why itself, unless it was killed.
        let status = server.wait()?;
        ensure!(status.code().is_some(), "the server ended with {status}");
        return Ok(ExitCode::FAILURE);
    }
    io::stdout().write_all(welcome.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
