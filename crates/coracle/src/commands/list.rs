//! `coracle list`: the named clusters.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use coracle_cluster::files::{self, DataFolder};
use coracle_model::yaml;
use tabwriter::TabWriter;

use crate::location::named_clusters;

pub const EXAMPLES: &str = "Example:
  coracle list";

pub fn run() -> Result<ExitCode> {
    let mut folders = match std::fs::read_dir(named_clusters()?) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?,
    };
    folders.retain(|folder| DataFolder::exists(folder));
    folders.sort();
    if folders.is_empty() {
        eprintln!("There are no named clusters. `coracle up` starts one.");
        return Ok(ExitCode::SUCCESS);
    }
    let mut table = TabWriter::new(io::stdout()).padding(3);
    writeln!(table, "NAME\tSTATUS\tSERVER\tFOLDER")?;
    for folder in folders {
        let kubeconfig = std::fs::read(folder.join(files::KUBECONFIG)).ok().and_then(|text| yaml::parse(&text).ok());
        let (status, server) = match kubeconfig.as_ref().and_then(|it| it["clusters"][0]["cluster"]["server"].as_str())
        {
            Some(server) if DataFolder::is_locked(&folder) => ("running", server),
            _ => ("stopped", "-"),
        };
        let name = folder.file_name().unwrap_or_default().display();
        writeln!(table, "{name}\t{status}\t{server}\t{}", folder.display())?;
    }
    table.flush()?;
    Ok(ExitCode::SUCCESS)
}
