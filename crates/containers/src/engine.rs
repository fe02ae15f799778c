//! Runs described containers, each under a shim that outlives the server.
//!
//! ```text
//! server ─ spawner ┬ shim ─ container      keeps its output and its exit status
//!                  ├ exec ─ command        ends with the server's connection
//!                  └ pause                 holds a PID namespace that a pod shares
//! ```
//!
//! The engine's folder holds `cgroup.json` and `pods/SANDBOX/containers/NAME`, which is an OCI bundle. A container's
//! root is mounted in its own mount namespace alone. Every process is in the cluster's cgroup, which is how [`sweep`]
//! finds it.

#![allow(clippy::disallowed_methods, reason = "real containers only run in real time")]

mod bundle;
mod capabilities;
pub(crate) mod cgroups;
mod container;
pub(crate) mod error;
mod host;
pub(crate) mod logs;
mod namespaces;
mod pipes;
pub(crate) mod process;
mod read_only;
pub(crate) mod records;
mod sandbox;
pub(crate) mod seccomp;
mod security;
mod sessions;
mod signals;
mod spawner;
mod spec;
pub(crate) mod syscalls;
mod sysctls;

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cgroups::Cgroup;
pub use cgroups::Counters;
pub use container::{Container, Exit, ExitReason};
pub use error::{Error, Refusal};
use error::{Result, Step};
pub use host::check;
pub(crate) use host::find_runtime;
use read_only::ReadOnlyFile;
pub use sandbox::Sandbox;
pub use security::{ContainerSecurity, PodSecurity};
pub use sessions::Output;
use spawner::Spawner;
pub use spec::{ContainerSpec, Device, Mount, PidMode, Propagation, Resources, SandboxSpec};

use crate::mounts::unmount_under;
pub use crate::shim::user::User;

/// Holds the cgroup in which the cluster's own was made.
const PARENT_CGROUP: &str = "cgroup.json";
const PODS: &str = "pods";
/// Deleting files mostly waits for the disk.
const REMOVERS: usize = 16;

pub struct Config {
    /// The engine's alone.
    pub folder: PathBuf,
    /// crun or runc, in place of the embedded libcontainer.
    pub oci_runtime: Option<PathBuf>,
}

/// One serves a whole cluster.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    pods: PathBuf,
    pods_cgroup: Cgroup,
    oci_runtime: Option<PathBuf>,
    spawner: Spawner,
    /// The machine's `/dev/null`, whose owner and mode a command that has it for a stream must not be able to change.
    null: ReadOnlyFile,
}

impl Engine {
    /// Makes the cluster's cgroup, or finds it again. The present executable must call [`crate::shim::run_if_asked`].
    pub fn open(config: Config) -> Result<Self> {
        let preparing = format!("prepare {}", config.folder.display());
        fs::create_dir_all(config.folder.join(PODS)).step(&preparing)?;
        let folder = config.folder.canonicalize().step(&preparing)?;
        // Below it are pods' secrets, and setuid programs that containers have written.
        fs::set_permissions(&folder, Permissions::from_mode(0o700)).step(&preparing)?;
        host::check_folder(&folder)?;
        let oci_runtime = config.oci_runtime.as_deref().map(host::find_runtime).transpose()?;

        let cgroup = match recorded_cgroup(&folder)?.filter(Cgroup::exists) {
            Some(cgroup) => cgroup,
            None => {
                let parent = cgroups::placement::choose_parent()?;
                records::write(&folder.join(PARENT_CGROUP), &parent)?;
                parent.child(&cgroup_name(&folder)?)
            }
        };
        let (pods_cgroup, shims_cgroup) = (cgroup.child(PODS), cgroup.child("shims"));
        cgroup.create_branch()?;
        pods_cgroup.create_branch()?;
        shims_cgroup.create()?;
        let spawner = Spawner::start(&folder, shims_cgroup)?;
        let null = ReadOnlyFile::new(Path::new("/dev/null")).step("mount /dev/null read-only")?;
        Ok(Self(Arc::new(Shared { pods: folder.join(PODS), pods_cgroup, oci_runtime, spawner, null })))
    }

    pub fn runtime_name(&self) -> &str {
        self.0.oci_runtime.as_ref().and_then(|path| path.file_name()?.to_str()).unwrap_or("libcontainer")
    }

    /// What an earlier server left. A sandbox that was half made, or has lost its namespaces, is removed.
    pub async fn adopt(&self) -> Result<Vec<(Sandbox, Vec<Container>)>> {
        let engine = self.clone();
        blocking(move || {
            let ids = records::list(&engine.0.pods)?;
            ids.iter().filter_map(|id| Sandbox::adopt(&engine, id).transpose()).collect()
        })
        .await
    }

    /// Whatever is left of a sandbox with the same ID is removed first.
    pub async fn create_sandbox(&self, spec: SandboxSpec) -> Result<Sandbox> {
        let engine = self.clone();
        blocking(move || Sandbox::create(&engine, spec)).await
    }
}

/// Ends every container and shim of the engine that has this folder, and removes its cgroups, mounts and files.
pub fn sweep(folder: &Path) -> Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    if let Some(cgroup) = recorded_cgroup(folder)? {
        // While the shims are there to reap them.
        cgroup.child(PODS).kill()?;
        cgroup.remove()?;
    }
    let pods = folder.join(PODS);
    let ids = records::list(&pods)?;
    unmount_under(folder).step(format_args!("unmount what is under {}", folder.display()))?;
    std::thread::scope(|scope| {
        for share in ids.chunks(ids.len() / REMOVERS + 1) {
            let remove = || share.iter().try_for_each(|id| records::remove(&pods.join(id)));
            // What fails here is tried again, and reported, below.
            drop(std::thread::Builder::new().spawn_scoped(scope, remove));
        }
    });
    records::remove(folder)
}

fn recorded_cgroup(folder: &Path) -> Result<Option<Cgroup>> {
    let name = cgroup_name(folder)?;
    Ok(records::read::<Cgroup>(&folder.join(PARENT_CGROUP)).map(|parent| parent.child(&name)))
}

/// A folder keeps this name when it is moved, and a copy of it has no claim on the original's processes.
fn cgroup_name(folder: &Path) -> Result<String> {
    let status = folder.metadata().step(format_args!("read {}", folder.display()))?;
    Ok(format!("coracle-{:x}-{:x}", status.dev(), status.ino()))
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.step("finish work in the background")?
}
