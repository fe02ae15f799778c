//! The unpacked layers, each under the digest of its uncompressed tar stream: its diff id.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::sync::{Mutex as Turn, OnceCell};

use super::compression::decompress;
use super::digest::{Digest, Measured};
use super::unpack::unpack;
use super::{about, feed};

/// Uncompressed.
pub const MAX_BYTES: u64 = 64 << 30;
pub const SILENCE: Duration = Duration::from_secs(60);
const FINISHED: &str = "l";
const UNFINISHED: &str = "unfinished";

/// The diff id of a layer with no bytes.
pub fn empty() -> Digest {
    Digest::of(b"")
}

pub struct Layers {
    folder: PathBuf,
    prepared: OnceCell<()>,
    turns: Mutex<BTreeMap<Digest, Weak<Turn<()>>>>,
}

impl Layers {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, prepared: OnceCell::new(), turns: Mutex::default() }
    }

    fn path(&self, diff_id: Digest) -> PathBuf {
        self.folder.join(FINISHED).join(diff_id.short())
    }

    /// Topmost first. overlayfs needs a folder, and refuses a repeated one, whose lower copy would be hidden anyway.
    pub fn stack(&self, diff_ids: &[Digest]) -> Vec<PathBuf> {
        let is_topmost = |&(at, diff_id): &(usize, &Digest)| !diff_ids[at + 1..].contains(diff_id);
        let stack: Vec<_> =
            diff_ids.iter().enumerate().filter(is_topmost).rev().map(|(_, &id)| self.path(id)).collect();
        if stack.is_empty() { vec![self.path(empty())] } else { stack }
    }

    /// A folder for work in progress. The first call removes what an earlier process left.
    pub async fn scratch(&self) -> io::Result<TempDir> {
        if !rustix::process::geteuid().is_root() {
            return Err(io::Error::other(
                "unpacking an image needs root, to give its files their owners, and this cluster's server is not root",
            ));
        }
        let folder = self.folder.clone();
        self.prepared
            .get_or_try_init(async || tokio::task::spawn_blocking(move || prepare(&folder)).await?)
            .await
            .map_err(about(self.folder.display()))?;
        TempDir::new_in(self.folder.join(UNFINISHED))
    }

    /// Awaits `source` only if the layer is missing, and nobody else is about to provide it.
    pub async fn ensure<S: Stream<Item = io::Result<Bytes>>>(
        &self,
        diff_id: Digest,
        source: impl Future<Output = io::Result<S>>,
    ) -> io::Result<()> {
        let turn = self.turn(diff_id).lock_owned().await;
        let path = self.path(diff_id);
        if path.try_exists()? {
            return Ok(());
        }
        let scratch = self.scratch().await?;
        let chunks = source.await.map_err(about("failed to copy"))?;
        let work = move |bytes| {
            let _turn = turn;
            install(bytes, diff_id, scratch.path(), &path)
        };
        feed::to_thread(chunks, SILENCE, work).await.map_err(about(format!("failed to extract layer {diff_id}")))
    }

    fn turn(&self, diff_id: Digest) -> Arc<Turn<()>> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(&diff_id).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(diff_id, Arc::downgrade(&turn));
        turn
    }
}

/// Layers hold setuid programs and devices, so no other user may reach them.
fn prepare(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder.join(UNFINISHED)) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        outcome => outcome?,
    }
    let create = |name| DirBuilder::new().recursive(true).mode(0o700).create(folder.join(name));
    [FINISHED, UNFINISHED].into_iter().try_for_each(create)
}

/// The layer gets its name only when it is verified and on the disk.
fn install(mut blob: impl BufRead, diff_id: Digest, scratch: &Path, path: &Path) -> io::Result<()> {
    let root = scratch.join("root");
    let mut tar = Measured::new(decompress(&mut blob)?, MAX_BYTES);
    unpack(&mut tar, &root)?;
    tar.finish()?.must_be(diff_id)?;
    rustix::fs::syncfs(File::open(&root)?)?;
    fs::rename(root, path)?;
    File::open(path)?.sync_all()
}
