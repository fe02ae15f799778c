//! Where `validate` and `why` read a cluster from.

use std::path::PathBuf;

use anyhow::{Context, Result};
use coracle_cluster::files;
use coracle_diagnose::{LiveCluster, Snapshot, Wanted};

use crate::location::Location;

#[derive(clap::Args)]
pub struct Source {
    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["name", "dir"])]
    kubeconfig: Option<PathBuf>,
    /// The context in it [default: the current one]
    #[arg(long)]
    context: Option<String>,
    #[command(flatten)]
    location: Location,
}

impl Source {
    pub async fn open(&self) -> Result<Reader> {
        let own = self.location.is_given().then(|| self.location.existing_folder()).transpose()?;
        let kubeconfig = own.map(|folder| folder.join(files::KUBECONFIG)).or(self.kubeconfig.clone());
        Ok(Reader(LiveCluster::open(kubeconfig.as_deref(), self.context.as_deref()).await?))
    }
}

pub struct Reader(LiveCluster);

impl Reader {
    /// The context's. A file has none.
    pub fn default_namespace(&self) -> Option<&str> {
        Some(self.0.default_namespace())
    }

    /// A live cluster is read anew each time. Files give all that they have, whatever is wanted.
    pub async fn snapshot(&self, wanted: Wanted<'_>) -> Result<Snapshot> {
        let unreachable = "cannot read the cluster (if it is a stopped coracle cluster, `coracle up` resumes it)";
        self.0.snapshot(wanted).await.context(unreachable)
    }
}
