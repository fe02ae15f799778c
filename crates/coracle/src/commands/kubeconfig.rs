//! `coracle kubeconfig`: prints a cluster's credentials.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use coracle_cluster::files;

use crate::location::Location;

pub const EXAMPLES: &str = "Example:
  coracle kubeconfig --name big > big.kubeconfig";

pub fn run(location: &Location) -> Result<ExitCode> {
    let file = location.existing_folder()?.join(files::KUBECONFIG);
    io::stdout().write_all(&std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?)?;
    Ok(ExitCode::SUCCESS)
}
