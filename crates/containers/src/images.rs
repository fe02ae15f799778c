//! The cluster's images: pulled or loaded, verified, and unpacked for overlayfs.

#![expect(clippy::disallowed_methods, reason = "registries and disks work in real time")]

mod archive;
mod catalog;
mod compression;
mod credentials;
mod digest;
mod feed;
mod layers;
mod manifest;
mod name;
mod registry;
mod tar_reader;
#[cfg(test)]
mod tests;
mod unpack;

use std::collections::BTreeMap;
use std::io;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use archive::Archive;
use catalog::{Catalog, Record};
use futures_util::future::{BoxFuture, WeakShared};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use layers::Layers;
use name::Name;
use parking_lot::Mutex;
use registry::Registry;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;

/// How many of one image's layers are fetched and unpacked at a time.
const PARALLEL_LAYERS: usize = 3;
/// `docker save` prepares a large image for minutes before it writes.
const ARCHIVE_SILENCE: Duration = Duration::from_secs(600);
const CHUNK_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the list of images in {folder}: {cause}. Removing that folder forgets them")]
    Open { folder: PathBuf, cause: String },
    #[error("{0:?} is not an image's name: invalid reference format")]
    Name(String),
    #[error("failed to pull and unpack image {name:?}: failed to resolve reference {name:?}: {cause}")]
    Resolve { name: String, cause: String },
    #[error("failed to pull and unpack image {name:?}: {cause}")]
    Pull { name: String, cause: String },
    #[error("cannot load the archive: {0}")]
    Load(String),
}

#[derive(Clone, Debug)]
pub struct Image {
    /// In full, as in `docker.io/library/busybox:latest`.
    pub name: String,
    /// The digest of its configuration.
    pub id: String,
    /// As in `docker.io/library/busybox@sha256:…`. The id, if it came in an archive with no manifest to digest.
    pub repo_digest: String,
    /// The bytes of its configuration and layers, as they arrived.
    pub size: u64,
    pub config: Config,
    /// Topmost first, as overlayfs lists them. There is at least one, none comes twice, and all are in one folder.
    pub layers: Vec<PathBuf>,
}

/// How an image's containers run. What it does not say is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    pub entrypoint: Vec<String>,
    pub cmd: Vec<String>,
    /// Each as `NAME=value`.
    pub env: Vec<String>,
    pub working_dir: String,
    pub user: String,
    pub stop_signal: String,
    pub volumes: Vec<String>,
}

/// One store for all the nodes of a cluster. Its clones share it.
#[derive(Clone)]
pub struct Images {
    catalog: Arc<Catalog>,
    layers: Arc<Layers>,
    pulls: Arc<Mutex<BTreeMap<PullKey, WeakShared<Pull>>>>,
}

/// Only those with the same secrets share a pull, so nobody gets in on another's credentials.
type PullKey = (String, Vec<Vec<u8>>);
type Pull = BoxFuture<'static, Result<Image, Error>>;

impl Images {
    /// Reads one small file, if it exists, and creates nothing. No other process may use `folder`.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let failed = |cause: io::Error| Error::Open { folder: folder.into(), cause: cause.to_string() };
        let folder = std::path::absolute(folder).map_err(failed)?;
        let catalog = Catalog::open(&folder).map_err(failed)?;
        Ok(Self { catalog: Arc::new(catalog), layers: Arc::new(Layers::new(folder)), pulls: Arc::default() })
    }

    /// By tag or by digest, with no I/O.
    pub fn find(&self, reference: &str) -> Option<Image> {
        let name = Name::parse(reference).ok()?;
        Some(self.describe(&name, &*self.catalog.get(&name)?))
    }

    /// Every tag, and every digest that no tag leads to, in order.
    pub fn list(&self) -> Vec<Image> {
        self.catalog.list().iter().map(|(name, record)| self.describe(name, record)).collect()
    }

    /// Asks the registry what `reference` is now, and fetches the layers that are missing. Each of `secrets` is a
    /// `.dockerconfigjson` or a `.dockercfg`. The work stops when the last of those who wait for it is dropped.
    pub async fn pull(&self, reference: &str, secrets: &[Vec<u8>]) -> Result<Image, Error> {
        let name = Name::parse(reference)?;
        let key = (name.to_string(), secrets.to_vec());
        let pull = {
            let mut pulls = self.pulls.lock();
            pulls.retain(|_, pull| pull.upgrade().is_some_and(|pull| pull.peek().is_none()));
            pulls.get(&key).and_then(WeakShared::upgrade).unwrap_or_else(|| {
                let pull = self.clone().pull_alone(name, key.1.clone()).boxed().shared();
                pulls.extend(pull.downgrade().map(|weak| (key, weak)));
                pull
            })
        };
        pull.await
    }

    async fn pull_alone(self, name: Name, secrets: Vec<Vec<u8>>) -> Result<Image, Error> {
        let failed = |cause: io::Error| Error::Pull { name: name.to_string(), cause: cause.to_string() };
        let work = async {
            let (registry, root) = Registry::resolve(&name, &secrets)
                .await
                .map_err(|cause| Error::Resolve { name: name.to_string(), cause: cause.to_string() })?;
            self.download(&name, &registry, root).await.map_err(failed)
        };
        // The registry client panics on a token that cannot be put in a header.
        let outcome = AssertUnwindSafe(work).catch_unwind().await;
        outcome.unwrap_or_else(|_| Err(failed(invalid("the registry's answer is malformed"))))
    }

    async fn download(&self, name: &Name, registry: &Registry, root: bytes::Bytes) -> io::Result<Image> {
        let (record, blobs) = registry.read_image(root).await?;
        stream::iter(blobs.into_iter().zip(record.layers.clone()))
            .map(|(blob, diff_id)| self.layers.ensure(diff_id, registry.open_blob(blob)))
            .buffer_unordered(PARALLEL_LAYERS)
            .try_collect::<()>()
            .await?;
        let image = self.describe(name, &record);
        self.remember(vec![(name.clone(), record)]).await?;
        Ok(image)
    }

    /// Takes an OCI or Docker archive, which may be compressed. With a `name` it must hold one image, which gets that
    /// name instead of its own. No image is named unless all are sound.
    pub async fn load(&self, archive: impl AsyncRead + Send + Unpin, name: Option<&str>) -> Result<Vec<Image>, Error> {
        let name = name.map(Name::parse).transpose()?;
        self.import(archive, name).await.map_err(|cause| Error::Load(cause.to_string()))
    }

    async fn import(&self, archive: impl AsyncRead + Send + Unpin, name: Option<Name>) -> io::Result<Vec<Image>> {
        let scratch = self.layers.scratch().await?;
        let chunks = ReaderStream::with_capacity(archive, CHUNK_BYTES);
        let (archive, found) = feed::to_thread(chunks, ARCHIVE_SILENCE, move |bytes| {
            let archive = Archive::receive(bytes, scratch)?;
            let found = archive.images(name)?;
            Ok((archive, found))
        })
        .await?;
        let mut named = Vec::new();
        for image in found {
            stream::iter(image.files.into_iter().zip(image.record.layers.clone()))
                .map(|(file, diff_id)| self.layers.ensure(diff_id, open_file(file)))
                .buffer_unordered(PARALLEL_LAYERS)
                .try_collect::<()>()
                .await?;
            named.push((image.name, image.record));
        }
        let images = named.iter().map(|(name, record)| self.describe(name, record)).collect();
        self.remember(named).await?;
        tokio::task::spawn_blocking(move || drop(archive)).await?;
        Ok(images)
    }

    async fn remember(&self, named: Vec<(Name, Record)>) -> io::Result<()> {
        if named.iter().any(|(_, record)| record.layers.is_empty()) {
            self.layers.ensure(layers::empty(), async { Ok(stream::empty()) }).await?;
        }
        let catalog = self.catalog.clone();
        tokio::task::spawn_blocking(move || catalog.add(named)).await?
    }

    fn describe(&self, name: &Name, record: &Record) -> Image {
        Image {
            name: name.to_string(),
            id: record.id.to_string(),
            repo_digest: record.digest.map_or_else(|| record.id.to_string(), |digest| name.at(digest).to_string()),
            size: record.size,
            config: record.config.clone(),
            layers: self.layers.stack(&record.layers),
        }
    }
}

async fn open_file(path: PathBuf) -> io::Result<ReaderStream<tokio::fs::File>> {
    Ok(ReaderStream::with_capacity(tokio::fs::File::open(path).await?, CHUNK_BYTES))
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

/// For `map_err`: puts `subject` before the message.
fn about<E: std::fmt::Display>(subject: impl std::fmt::Display) -> impl FnOnce(E) -> io::Error {
    move |cause| io::Error::other(format!("{subject}: {cause}"))
}
