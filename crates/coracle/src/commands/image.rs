//! `coracle image`: the images of the cluster in a kubeconfig.

mod remote;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use coracle_cluster::files;
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};
use remote::Remote;
use tabwriter::TabWriter;
use tokio_util::io::ReaderStream;

use super::own_routes::OwnRoutes;
use crate::location::holds_cluster;

pub const EXAMPLES: &str = "Examples:
  docker save web:1 | coracle image load -
  coracle image load web.tar.gz --name web:dev
  coracle image list";

const CHUNK_BYTES: usize = 256 << 10;
const REDRAW: Duration = Duration::from_millis(100);

#[derive(clap::Subcommand)]
pub enum Action {
    /// Load the images in an archive, for every local node to use
    #[command(after_help = "Example:\n  docker save web:1 | coracle image load -")]
    Load {
        /// An OCI or Docker archive, which may be compressed, or - for standard input
        archive: PathBuf,
        /// The image's name, instead of those in the archive
        #[arg(long, value_name = "REF")]
        name: Option<String>,
        #[command(flatten)]
        cluster: ClusterChoice,
    },
    /// List the images that have been loaded or pulled
    #[command(after_help = "Example:\n  coracle image list")]
    List(ClusterChoice),
}

/// It has no `--name`, which names an image here.
#[derive(clap::Args)]
pub struct ClusterChoice {
    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", conflicts_with = "dir")]
    kubeconfig: Option<PathBuf>,
    /// The context in it, such as coracle-NAME [default: the current one]
    #[arg(long)]
    context: Option<String>,
    /// The cluster's folder, instead of a kubeconfig
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
}

pub fn run(action: Action) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        match action {
            Action::Load { archive, name, cluster } => load(&archive, name.as_deref(), cluster).await,
            Action::List(cluster) => list(cluster).await,
        }
    });
    // A read of standard input may still be waiting.
    runtime.shutdown_background();
    outcome.map(|()| ExitCode::SUCCESS)
}

async fn load(archive: &Path, name: Option<&str>, cluster: ClusterChoice) -> Result<()> {
    let (file, size) = open(archive).with_context(|| format!("cannot read {}", archive.display()))?;
    let mut remote = cluster.connect().await?;
    // So that the archive goes to nothing but a coracle that can take it.
    remote.list().await?;

    let bar = progress_bar(size)?;
    let (sending, sent) = (bar.clone(), bar.clone());
    let end = stream::poll_fn(move |_| {
        sent.set_message("Unpacking");
        None.into()
    });
    let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(file), CHUNK_BYTES);
    let outcome = remote.load(chunks.inspect_ok(move |chunk| sending.inc(chunk.len() as u64)).chain(end), name).await;
    bar.finish_and_clear();
    for image in outcome? {
        writeln!(io::stdout(), "{} loaded", image.name)?;
    }
    Ok(())
}

/// A pipe has no size.
fn open(archive: &Path) -> Result<(File, Option<u64>)> {
    let is_input = archive == Path::new("-");
    let file = if is_input { io::stdin().as_fd().try_clone_to_owned()?.into() } else { File::open(archive)? };
    let facts = file.metadata()?;
    ensure!(!file.is_terminal(), "it is a terminal: pipe an archive in, as from `docker save`");
    ensure!(!facts.is_dir(), "it is a folder: if it is an OCI layout, pipe `tar -cC FOLDER .` in");
    Ok((file, facts.is_file().then_some(facts.len())))
}

/// It shows only if standard error is a terminal.
fn progress_bar(size: Option<u64>) -> Result<ProgressBar> {
    let (bar, template) = match size {
        Some(size) => (ProgressBar::new(size), "{spinner} {msg} {wide_bar} {decimal_bytes} of {decimal_total_bytes}"),
        None => (ProgressBar::no_length(), "{spinner} {msg} {decimal_bytes}"),
    };
    let bar = bar.with_style(ProgressStyle::with_template(template)?).with_message("Sending");
    bar.enable_steady_tick(REDRAW);
    Ok(bar)
}

async fn list(cluster: ClusterChoice) -> Result<()> {
    let images = cluster.connect().await?.list().await?;
    if images.is_empty() {
        eprintln!("There are no images. `coracle image load` adds some, and so does a pod on a local node.");
        return Ok(());
    }
    let mut table = TabWriter::new(io::stdout()).padding(3);
    writeln!(table, "NAME\tID\tSIZE")?;
    for image in images {
        writeln!(
            table,
            "{}\t{:.12}\t{}",
            image.name,
            image.id.trim_start_matches("sha256:"),
            DecimalBytes(image.size)
        )?;
    }
    Ok(table.flush()?)
}

impl ClusterChoice {
    async fn connect(self) -> Result<Remote> {
        if let Some(folder) = &self.dir {
            ensure!(holds_cluster(folder)?, "there is no cluster in {}", folder.display());
        }
        let kubeconfig = self.dir.map(|folder| folder.join(files::KUBECONFIG)).or(self.kubeconfig);
        OwnRoutes::open(kubeconfig.as_deref(), self.context).await.map(Remote).context("cannot load the kubeconfig")
    }
}
