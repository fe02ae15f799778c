//! The flags that make a new cluster a twin of another.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use coracle_cluster::{Twin, files};

use crate::location::Location;

#[derive(clap::Args)]
#[group(id = "original", multiple = false, conflicts_with_all = ["nodes", "provider", "etcd_servers"])]
pub struct Flags {
    /// Start as a simulated twin of a dump, a folder of dumps or a -v=10 log; - is standard input. May be repeated
    #[arg(long, value_name = "DUMP")]
    from: Vec<PathBuf>,
    /// Start as a simulated twin of the cluster of this context in your kubeconfig, which is only read
    #[arg(long, value_name = "NAME")]
    from_context: Option<String>,
}

impl Flags {
    /// Refuses to make a twin where there is a cluster.
    pub fn check(&self, location: &Location) -> Result<()> {
        let folder = location.folder()?;
        let exists = || files::DataFolder::is_locked(&folder) || folder.join(files::DATABASE).exists();
        ensure!(
            self.from.is_empty() && self.from_context.is_none() || !exists(),
            "the cluster {location} exists, and a twin must be new: choose another with --name, or remove it with \
             `coracle down --delete{}`. `up` without --from resumes it",
            location.flag()
        );
        Ok(())
    }

    pub fn read(&self, manifests: &[PathBuf]) -> Result<Option<Arc<Twin>>> {
        let is_piped = |paths: &[PathBuf]| paths.iter().any(|path| path == "-");
        ensure!(!(is_piped(&self.from) && is_piped(manifests)), "--from and -f cannot both read standard input");
        let twin = match &self.from_context {
            Some(context) => tokio::runtime::Runtime::new()?.block_on(Twin::from_context(None, context))?,
            None if self.from.is_empty() => return Ok(None),
            None => Twin::from_dumps(&self.from)?,
        };
        Ok(Some(Arc::new(twin)))
    }
}
