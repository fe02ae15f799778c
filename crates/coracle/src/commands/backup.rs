//! `coracle backup`: saves a cluster in one file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use coracle_cluster::backup::{Backup, Snapshot, refuse_etcd};
use coracle_cluster::files::{self, DataFolder};
use futures_util::AsyncReadExt;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};

use crate::location::Location;

pub const EXAMPLES: &str = "Example:
  coracle backup shop.backup --name shop";

#[derive(clap::Args)]
pub struct Args {
    /// The file to write; it holds the cluster's keys and Secrets
    file: PathBuf,
    #[command(flatten)]
    location: Location,
}

pub fn run(Args { file, location }: &Args) -> Result<ExitCode> {
    let folder = location.existing_folder()?;
    refuse_etcd(&folder)?;
    let backup = if DataFolder::is_locked(&folder) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let snapshot = runtime.block_on(download(&folder.join(files::KUBECONFIG)));
        Backup::of_running(&folder, snapshot.with_context(|| format!("cannot read the cluster {location}"))?)?
    } else {
        Backup::of_stopped(&folder)?
    };
    let (count, revision) = (backup.snapshot.objects.len(), backup.snapshot.revision);
    backup.write(file)?;
    writeln!(io::stdout(), "Saved {count} objects at revision {revision}, and the keys, in {}.", file.display())?;
    if [files::IMAGES, files::LOCAL_NODES].iter().any(|name| folder.join(name).exists()) {
        writeln!(io::stdout(), "It holds no images, and nothing that is on local nodes or their disks.")?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn download(kubeconfig: &Path) -> Result<Snapshot> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    // The server is on this machine.
    config.proxy_url = None;
    let request = http::Request::get(coracle_server::snapshot::PATH).body(Vec::new())?;
    let mut text = Vec::new();
    std::pin::pin!(kube::Client::try_from(config)?.request_stream(request).await?).read_to_end(&mut text).await?;
    Ok(Snapshot::read(text.as_slice())?)
}
