//! Where `validate` and `why` read a cluster from.

use std::cell::OnceCell;
use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use coracle_cluster::files;
use coracle_diagnose::{GapCause, KopsCluster, KopsError, LiveCluster, Snapshot, Wanted, read_dumps};
use coracle_model::Resource;

use crate::location::Location;

#[derive(clap::Args)]
pub struct Source {
    /// Read a dump, a folder of dumps or a -v=10 log instead of a cluster; - is standard input. May be repeated
    #[arg(long, value_name = "FILE", conflicts_with_all = ["kubeconfig", "context", "dir"])]
    from: Vec<PathBuf>,
    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", conflicts_with = "dir")]
    kubeconfig: Option<PathBuf>,
    /// The context in it [default: the one of --name, or the current one]
    #[arg(long)]
    context: Option<String>,
    /// The name of a coracle cluster, or of a kOps cluster and its context [default: $KOPS_CLUSTER_NAME]
    #[arg(long, conflicts_with = "dir")]
    pub name: Option<String>,
    /// The folder of a coracle cluster
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
    /// kOps' state store, at s3://, gs:// or file:// [default: $KOPS_STATE_STORE]
    #[arg(long, value_name = "ADDRESS", conflicts_with = "dir")]
    state: Option<String>,
}

impl Source {
    /// Files are read now. A live cluster is not asked anything yet.
    pub async fn open(&self) -> Result<Reader> {
        // The variables are about the user's usual cluster, which a file or a folder need not be.
        let is_usual = self.from.is_empty() && self.dir.is_none();
        let variable = |name| env::var(name).ok().filter(|value| is_usual && !value.is_empty());
        let name = self.name.clone().or_else(|| variable("KOPS_CLUSTER_NAME").filter(|_| self.context.is_none()));
        let address = self.state.clone().or_else(|| variable("KOPS_STATE_STORE"));
        let origin = if self.from.is_empty() {
            Origin::Live(Box::new(self.connect(name.as_deref(), address.is_some()).await?))
        } else {
            Origin::Files(Box::new(read_dumps(&self.from)?))
        };
        let is_asked_for = self.state.is_some() || name.is_some();
        let store = address.map(|address| StateStore { address, name, is_asked_for, cluster: OnceCell::new() });
        Ok(Reader { origin, store })
    }

    async fn connect(&self, name: Option<&str>, has_store: bool) -> Result<LiveCluster> {
        let own = match &self.dir {
            Some(dir) => Some(Location::in_folder(dir.clone())),
            None => name.filter(|_| !has_store && self.kubeconfig.is_none()).and_then(Location::existing),
        };
        if let Some(own) = own {
            let kubeconfig = own.existing_folder()?.join(files::KUBECONFIG);
            let cluster = LiveCluster::open(Some(&kubeconfig), self.context.as_deref()).await?;
            return Ok(cluster.known_as(own.name().map(|_| own.context())));
        }
        let cluster = LiveCluster::open(self.kubeconfig.as_deref(), self.context.as_deref().or(name)).await;
        match name.filter(|_| self.context.is_none()) {
            Some(name) if has_store => {
                cluster.with_context(|| format!("cannot use the context of the kOps cluster {name:?}"))
            }
            Some(name) => {
                cluster.with_context(|| format!("there is no cluster {name:?}, of coracle or in the kubeconfig"))
            }
            None if self.kubeconfig.is_none() && self.context.is_none() => {
                cluster.context("kubectl has no cluster (`coracle up` starts one, and --from reads a dump)")
            }
            None => Ok(cluster?),
        }
    }
}

pub struct Reader {
    origin: Origin,
    store: Option<StateStore>,
}

enum Origin {
    Files(Box<Snapshot>),
    Live(Box<LiveCluster>),
}

impl Reader {
    /// The context's. A file has none.
    pub fn default_namespace(&self) -> Option<&str> {
        match &self.origin {
            Origin::Files(_) => None,
            Origin::Live(cluster) => Some(cluster.default_namespace()),
        }
    }

    /// Whether the next snapshot could differ from the last.
    pub fn is_live(&self) -> bool {
        matches!(self.origin, Origin::Live(_))
    }

    /// A live cluster is read anew each time. Files give all that they have, whatever is wanted.
    pub async fn snapshot(&self, wanted: Wanted<'_>) -> Result<Snapshot> {
        let unreachable = "cannot read the cluster (if it is a stopped coracle cluster, `coracle up` resumes it)";
        let mut snapshot = match &self.origin {
            Origin::Files(snapshot) => Snapshot::clone(snapshot),
            Origin::Live(cluster) => cluster.snapshot(wanted).await.context(unreachable)?,
        };
        let is_own = snapshot.gap(Resource::INSTANCES, "").is_none();
        if let Some(store) = self.store.as_ref().filter(|store| store.is_asked_for || !is_own)
            && let Err(error) = store.describe(&mut snapshot).await
        {
            // No kOps cluster is called valid with its machines unseen. An explanation can do without them.
            let is_another = matches!(error, KopsError::NoCluster { .. }) && !store.is_asked_for;
            let error = anyhow::Error::from(error);
            if matches!(wanted, Wanted::Validation) && !is_another {
                return Err(error);
            }
            snapshot.cloud_gap = Some(GapCause::Refused(format!("{error:#}")));
        }
        Ok(snapshot)
    }
}

struct StateStore {
    address: String,
    /// Of the cluster, if it is not the snapshot's.
    name: Option<String>,
    /// More points to it than a variable that may be set for other clusters.
    is_asked_for: bool,
    cluster: OnceCell<KopsCluster>,
}

impl StateStore {
    async fn describe(&self, snapshot: &mut Snapshot) -> Result<(), KopsError> {
        let cluster = match self.cluster.get() {
            Some(cluster) => cluster,
            None => {
                let cluster = KopsCluster::load(&self.address, self.name.as_ref().unwrap_or(&snapshot.cluster)).await?;
                self.cluster.get_or_init(|| cluster)
            }
        };
        cluster.describe(snapshot).await
    }
}
