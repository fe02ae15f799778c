//! A running cluster that a test owns.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use coracle_cluster::faults::{Fault, Targets};
use coracle_cluster::{LiveCluster, Manifest, Settings, Storage, apply, files};
use coracle_diagnose::{Inquiry, Wanted};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use tempfile::TempDir;

use super::host::Host;
use super::{Builder, Diagnosis, Error};

/// What errors call manifests that were given as text.
pub(super) const INLINE: &str = "(manifests)";
const CONTEXT: &str = "coracle";

/// A cluster in this process, served over HTTPS on a free port of 127.0.0.1, with its objects in memory.
///
/// It runs on threads of its own. A drop blocks until it has stopped, its port is closed and its files are gone.
pub struct Cluster {
    // These are dropped in this order.
    live: Arc<LiveCluster>,
    client: kube::Client,
    config: Config,
    kubeconfig: PathBuf,
    host: Host,
    _folder: TempDir,
}

impl Cluster {
    /// Starts a cluster with three ready nodes.
    pub async fn start() -> Result<Self, Error> {
        Self::builder().start().await
    }

    /// For a cluster with other nodes, or with objects from the start.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(super) async fn launch(settings: Settings) -> Result<Self, Error> {
        // kube panics if a program links two of rustls' providers and has chosen neither.
        #[expect(deprecated, reason = "ring builds with nothing but a C compiler")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let folder = TempDir::with_prefix("coracle-").map_err(Error::of)?;
        let host = Host::new().map_err(Error::of)?;
        let (path, kubeconfig) = (folder.path().to_owned(), folder.path().join(files::KUBECONFIG));
        let start = async move { Ok(LiveCluster::start(&path, Storage::Memory, None, CONTEXT, &settings).await?) };
        let live = Arc::new(host.run(start).await?);
        let (client, config) = host.run(connect(kubeconfig.clone())).await?;
        Ok(Self { live, client, config, kubeconfig, host, _folder: folder })
    }

    /// An administrator's client, whose default namespace is `default`.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// The settings of that client, to make another from: one that impersonates a service account, say.
    pub fn config(&self) -> Config {
        self.config.clone()
    }

    /// An administrator's kubeconfig file, for kubectl, Helm or a program under test.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// What `coracle up` would have warned of.
    pub fn warnings(&self) -> &[String] {
        &self.live.cluster.warnings
    }

    /// Applies manifests in YAML or JSON, on the server's side, and returns the API's warnings.
    ///
    /// It stops at the first object that is refused, and keeps those before it.
    pub async fn apply(&self, manifests: &str) -> Result<Vec<String>, Error> {
        let (manifests, client) = (Manifest::parse(INLINE, manifests).map_err(Error::of)?, self.live.client());
        self.host.run(async move { Ok(apply::all(&client, &manifests).await?) }).await
    }

    /// Plays this much cluster time at once, as `coracle clock advance` does. The test's own timers do not move.
    pub async fn advance(&self, duration: Duration) -> Result<(), Error> {
        let live = self.live.clone();
        self.host.run(async move { Ok(live.advance(duration).await?) }).await
    }

    /// Saves the objects as they are now, in place of an earlier point of this name.
    pub async fn save(&self, point: &str) -> Result<(), Error> {
        let (live, point) = (self.live.clone(), point.to_owned());
        self.host.run(async move { Ok(live.save(&point).await.map(drop)?) }).await
    }

    /// Returns to a saved point, or with `"up"` to the start. Open watches end with 410, and clients stay valid.
    pub async fn reset(&self, point: &str) -> Result<(), Error> {
        let (live, point) = (self.live.clone(), point.to_owned());
        self.host.run(async move { Ok(live.reset(&point).await.map(drop)?) }).await
    }

    /// Cuts a node off from the API. Its pods keep running, and it reports nothing.
    pub async fn partition(&self, node: &str) -> Result<(), Error> {
        self.inject(Fault::Partition, node).await
    }

    /// Ends a node's partition.
    pub async fn heal(&self, node: &str) -> Result<(), Error> {
        self.inject(Fault::Heal, node).await
    }

    /// Loses a node's machine for good. Its group replaces it.
    pub async fn kill(&self, node: &str) -> Result<(), Error> {
        self.inject(Fault::Kill, node).await
    }

    /// All that is stuck in the cluster, with causes and fixes, as `coracle why` gives it.
    pub async fn why(&self) -> Result<Diagnosis, Error> {
        let kubeconfig = self.kubeconfig.clone();
        let inquire = async move || {
            let reader = coracle_diagnose::LiveCluster::open(Some(&kubeconfig), None).await?;
            Ok(Diagnosis(Inquiry::new(reader.snapshot(Wanted::Everything).await?).survey("")))
        };
        self.host.run_apart(inquire).await
    }

    async fn inject(&self, fault: Fault, node: &str) -> Result<(), Error> {
        let (client, node) = (self.live.client(), Targets::node(node));
        self.host.run(async move { Ok(fault.inject(&client, &node).await.map(drop)?) }).await
    }
}

async fn connect(kubeconfig: PathBuf) -> anyhow::Result<(kube::Client, Config)> {
    let file = Kubeconfig::read_from(kubeconfig)?;
    let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    // kube would send even loopback through $HTTPS_PROXY.
    config.proxy_url = None;
    Ok((config.clone().try_into()?, config))
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let world = self.live.cluster.world().clone();
        self.host.finish(async move { world.stop().await });
    }
}

impl std::fmt::Debug for Cluster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cluster").field("url", &self.live.url).field("kubeconfig", &self.kubeconfig).finish()
    }
}
