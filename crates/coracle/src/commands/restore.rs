//! `coracle restore`: makes a cluster from a backup.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use coracle_cluster::backup::{Backup, refuse_etcd};

use super::down;
use crate::location::{Location, holds_cluster};

pub const EXAMPLES: &str = "Examples:
  coracle restore shop.backup --name copy              Then `coracle up --name copy`
  coracle restore shop.backup --name shop --replace";

#[derive(clap::Args)]
pub struct Args {
    /// A file from `coracle backup`
    file: PathBuf,
    #[command(flatten)]
    location: Location,
    /// If the cluster exists, stop it and discard its objects and keys
    #[arg(long)]
    replace: bool,
}

pub fn run(Args { file, location, replace }: &Args) -> Result<ExitCode> {
    let (folder, backup) = (location.folder()?, Backup::read(file)?);
    refuse_etcd(&folder)?;
    if holds_cluster(&folder)? {
        ensure!(
            replace,
            "there is a cluster {location} already: choose another --name or --dir, or discard its objects and keys \
            with --replace"
        );
        down::halt(&folder)?;
    }
    backup.restore(&folder)?;
    let (count, revision, flag) = (backup.snapshot.objects.len(), backup.snapshot.revision, location.flag());
    writeln!(
        io::stdout(),
        "The cluster {location} has the {count} objects of revision {revision}. `coracle up{flag}` starts it."
    )?;
    Ok(ExitCode::SUCCESS)
}
