//! The shape of a cluster that has not started.

use std::path::PathBuf;

use coracle_cluster::{Manifest, ManifestError, Settings, Twin};

use super::{Cluster, Error};

/// Says what a [`Cluster`] starts with. Nothing is read or checked before [`start`](Self::start).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    nodes: Option<u32>,
    is_bare: bool,
    dumps: Vec<PathBuf>,
    sources: Vec<Source>,
}

#[derive(Clone, Debug)]
enum Source {
    Path(PathBuf),
    Text(String),
}

impl Builder {
    /// The size of the fixed group `nodes`, which the cluster gets if no manifest has an InstanceGroup. The default is 3.
    pub fn nodes(self, count: u32) -> Self {
        Self { nodes: Some(count), ..self }
    }

    /// Leaves out the scheduler, the controllers and the nodes, as envtest does.
    pub fn api_server_only(self) -> Self {
        Self { is_bare: true, ..self }
    }

    /// Starts as a twin of the cluster in this dump or log, as `coracle up --from` does. It may be repeated.
    pub fn twin_of(mut self, dump: impl Into<PathBuf>) -> Self {
        self.dumps.push(dump.into());
        self
    }

    /// Applies a file of manifests, or those of a folder, as `coracle up -f` does.
    pub fn apply_path(mut self, path: impl Into<PathBuf>) -> Self {
        self.sources.push(Source::Path(path.into()));
        self
    }

    /// Applies manifests in YAML or JSON.
    pub fn apply(mut self, manifests: impl Into<String>) -> Self {
        self.sources.push(Source::Text(manifests.into()));
        self
    }

    /// Returns when the nodes are ready, and the kinds of the manifests' definitions are served.
    ///
    /// A manifest that is refused fails the start, with its file and line.
    pub async fn start(self) -> Result<Cluster, Error> {
        let manifests = self.sources.iter().map(Source::read).collect::<Result<Vec<_>, _>>().map_err(Error::of)?;
        let twin = (!self.dumps.is_empty()).then(|| Twin::from_dumps(&self.dumps)).transpose().map_err(Error::of)?;
        let settings = Settings {
            scheduler: !self.is_bare,
            controllers: !self.is_bare,
            nodes: self.nodes,
            twin: twin.map(Into::into),
            manifests: manifests.into_iter().flatten().collect(),
            ..Settings::default()
        };
        Cluster::launch(settings).await
    }
}

impl Source {
    fn read(&self) -> Result<Vec<Manifest>, ManifestError> {
        match self {
            Self::Path(path) => Manifest::read(path),
            Self::Text(text) => Manifest::parse(super::cluster::INLINE, text),
        }
    }
}
