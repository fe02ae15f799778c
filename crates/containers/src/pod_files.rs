//! What a kubelet prepares for a container: its command, its environment, its volumes and its files under `/etc`.

pub(crate) mod downward;
mod hosts;
pub(crate) mod references;
mod resolver;
pub(crate) mod spec;
mod termination;
#[cfg(test)]
pub(crate) mod tests;

use std::fs::{self, Permissions};
use std::io;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use coracle_cache::Cache;
use coracle_model::{Object, Text};
use coracle_reconcile::Context;
use downward::FieldError;
use references::ReferenceError;
use spec::{Container, Pod};

use crate::csi::Csi;
use crate::disks::Disks;
use crate::engine::Device;
use crate::environment::Environment;
use crate::mounts::remove_tree;
pub use crate::volumes::{Access, Mount, MountFailure};
use crate::volumes::{Layout, Occasion, SUB_PATHS, Volumes};

const CLUSTER_DOMAIN: &str = "cluster.local";

/// Serves every local node. Mounts are made in the caller's mount namespace, where the runtime must see them.
#[derive(Clone)]
pub struct PodFiles {
    settings: Arc<Settings>,
    cache: Cache,
    layout: Layout,
    volumes: Arc<Volumes>,
}

pub struct Settings {
    /// Holds a folder for each node. Absolute.
    pub root: PathBuf,
    pub disks: Disks,
    pub cluster_dns: Ipv4Addr,
    pub host_resolv_conf: PathBuf,
    pub host_hosts: PathBuf,
}

/// One attempt to run one container.
pub struct Launch<'a> {
    pub pod: &'a Object,
    /// The name of an init, main or ephemeral container.
    pub container: &'a str,
    pub attempt: i32,
    /// The node's address, for a pod on its network.
    pub pod_ip: Ipv4Addr,
    pub host_ip: Ipv4Addr,
    pub image_entrypoint: &'a [String],
    pub image_cmd: &'a [String],
    /// As `NAME=value`.
    pub image_env: &'a [String],
}

#[derive(Debug)]
pub struct Prepared {
    /// Never empty.
    pub command: Vec<String>,
    /// As `NAME=value`. It lacks only the defaults of `HOME` and `TERM`.
    pub env: Vec<String>,
    pub hostname: String,
    /// Parents come before their children.
    pub mounts: Vec<Mount>,
    pub devices: Vec<Device>,
    /// The reasons and messages of Warning events.
    pub warnings: Vec<(&'static str, String)>,
}

/// Why a container waits with `CreateContainerConfigError`.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("the pod has no container {0:?}")]
    NoSuchContainer(Text),
    #[error("no command specified")]
    NoCommand,
    #[error(transparent)]
    Reference(#[from] ReferenceError),
    #[error(transparent)]
    Field(#[from] FieldError),
    #[error("the value of the variable {0} is not UTF-8, or holds a NUL byte")]
    NotText(String),
    #[error("the command and the environment expand to more than a process can be given")]
    TooLarge,
    #[error(
        "failed to construct FQDN from pod hostname and cluster domain, FQDN {0} is too long \
         (64 characters is the max, {length} characters requested)", length = .0.len()
    )]
    LongHostname(String),
    #[error("cannot find volume {volume:?} to mount into container {container:?}")]
    NoSuchVolume { volume: Text, container: Text },
    #[error("missing value for {0}")]
    MissingValue(String),
    #[error("error SubPath `{0}` must not be an absolute path")]
    AbsoluteSubPath(String),
    #[error("unable to provision SubPath `{0}`: must not contain '..'")]
    ClimbingSubPath(String),
    #[error("failed to prepare subPath for volumeMount {volume:?} of container {container:?}: {cause}")]
    SubPath { volume: Text, container: Text, cause: io::Error },
    #[error("path {path:?} is not on a {needed} mount, which its mountPropagation needs")]
    NotShared { path: PathBuf, needed: &'static str },
    #[error("cannot write the pod's files: {0}")]
    Files(#[from] io::Error),
}

/// The name that the kernel is given. If there is none, the pod's sandbox cannot be made.
pub fn hostname(pod: &Object) -> Result<String, ConfigError> {
    hosts::kernel_name(&Pod::read(pod))
}

impl PodFiles {
    /// Starts the loop that keeps volumes current. Not to be called from a listener of the cache.
    pub fn start(context: &Context, settings: Settings) -> Self {
        let layout = Layout::new(&settings.root);
        let volumes = Volumes::start(context, layout.clone(), settings.disks.clone());
        Self { settings: Arc::new(settings), cache: context.cache.clone(), layout, volumes }
    }

    /// What the node has for `/var/lib/kubelet`. It becomes a mount, which [`Self::remove_node`] undoes.
    pub fn node_folder(&self, node: &str) -> PathBuf {
        self.layout.node(node)
    }

    /// Makes the volumes that the pod's containers use, and keeps them current until [`Self::tear_down`].
    ///
    /// It is cheap to repeat, and takes over what an earlier process made. Call it before each start of a container.
    pub async fn set_up(&self, pod: &Arc<Object>) -> Result<(), Vec<MountFailure>> {
        self.volumes.set_up(pod, Occasion::Start).await
    }

    /// [`Self::set_up`] for a pod that is found running. It waits for no driver.
    pub async fn adopt(&self, pod: &Arc<Object>) -> Result<(), Vec<MountFailure>> {
        self.volumes.set_up(pod, Occasion::Adoption).await
    }

    pub(crate) fn create_node(&self, node: &str) -> io::Result<PathBuf> {
        self.layout.create_node(node).map(|()| self.node_folder(node))
    }

    pub(crate) fn set_drivers(&self, node: &Text, drivers: Option<Arc<Csi>>) {
        self.volumes.set_drivers(node, drivers);
    }

    /// Comes after [`Self::set_up`].
    pub fn prepare(&self, launch: &Launch) -> Result<Prepared, ConfigError> {
        let pod = Pod::read(launch.pod);
        let container = pod.container(launch.container);
        let container = container.ok_or_else(|| ConfigError::NoSuchContainer(launch.container.into()))?;
        let hostname = hosts::kernel_name(&pod)?;
        let mut environment = Environment::of(&self.cache, &pod, container, launch)?;
        let command = environment.command(container, launch)?;
        let env = environment.over_image(launch.image_env, &hostname);
        let mut prepared =
            Prepared { command, env, hostname, mounts: Vec::new(), devices: Vec::new(), warnings: Vec::new() };
        self.volumes.mount_into(&pod, container, &mut environment, &mut prepared)?;
        self.add_own_files(&pod, container, launch, &mut prepared)?;
        prepared.mounts.sort_by_key(|mount| mount.destination.components().count());
        Ok(prepared)
    }

    fn add_own_files(&self, pod: &Pod, container: &Container, launch: &Launch, to: &mut Prepared) -> io::Result<()> {
        let folder = self.layout.pod(&pod.spec.node_name, &pod.object.meta.uid)?;
        let [hosts, hostname, resolv_conf] = ["etc-hosts", "hostname", "resolv.conf"].map(|name| folder.join(name));
        let of_host = if pod.spec.host_network { read_if_present(&self.settings.host_hosts)? } else { Vec::new() };
        write_in_place(&hosts, &hosts::file(pod, launch.pod_ip, &String::from_utf8_lossy(&of_host)))?;
        // These two belong to the sandbox: what an init container does to them lasts.
        if is_unwritten(&hostname) {
            write_in_place(&hostname, &format!("{}\n", to.hostname))?;
        }
        if is_unwritten(&resolv_conf) {
            let of_host = read_if_present(&self.settings.host_resolv_conf)?;
            let (text, omissions) = resolver::file(pod, &of_host, self.settings.cluster_dns);
            write_in_place(&resolv_conf, &text)?;
            to.warnings.extend(omissions.into_iter().map(|message| ("DNSConfigForming", message)));
        }

        let as_root =
            if container.security_context.read_only_root_filesystem { Access::ReadOnly } else { Access::ReadWrite };
        let mut files = vec![
            (hosts, "/etc/hosts", Access::ReadWrite),
            (hostname, "/etc/hostname", as_root),
            (resolv_conf, "/etc/resolv.conf", as_root),
        ];
        if !container.termination_message_path.is_empty() {
            let log = termination::create(&folder, &container.name, launch.attempt)?;
            files.push((log, &container.termination_message_path, Access::ReadWrite));
        }
        for (source, destination, access) in files {
            let mount = Mount::new(source, destination, access);
            if to.mounts.iter().all(|other| other.destination != mount.destination) {
                to.mounts.push(mount);
            }
        }
        Ok(())
    }

    /// The end of what the attempt wrote to its `terminationMessagePath`.
    pub fn termination_message(&self, pod: &Object, container: &str, attempt: i32) -> String {
        let folder = self.layout.pod(&Pod::read(pod).spec.node_name, &pod.meta.uid);
        match folder.and_then(|folder| termination::read(&folder, container, attempt)) {
            Ok(message) => message,
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            Err(error) => format!("Error on reading termination log: {error}"),
        }
    }

    /// The UIDs of the pods that have a folder on the node.
    pub fn pods_on(&self, node: &str) -> io::Result<Vec<String>> {
        match fs::read_dir(self.layout.pods(node)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
        }
    }

    /// They would keep a file system mounted that its driver has given up.
    pub fn unmount_sub_paths(&self, node: &str, uid: &str) -> io::Result<()> {
        remove_tree(&self.layout.pod(node, uid)?.join(SUB_PATHS))
    }

    /// Removes what coracle has made for a node. What drivers and users have put in its folder may be data, and stays.
    pub fn remove_node(&self, node: &str) -> io::Result<()> {
        self.layout.remove_node(node)
    }

    /// For a pod whose containers have gone. It blocks for as long as its files take to delete.
    pub fn tear_down(&self, node: &str, uid: &str) -> io::Result<()> {
        self.volumes.forget(uid);
        remove_tree(&self.layout.pod(node, uid)?)
    }
}

fn read_if_present(path: &Path) -> io::Result<Vec<u8>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        contents => contents,
    }
}

fn is_unwritten(path: &Path) -> bool {
    !fs::metadata(path).is_ok_and(|file| file.len() > 0)
}

/// Running containers have the file itself mounted, so it is neither replaced nor emptied without need.
fn write_in_place(path: &Path, text: &str) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|file| file.len() == text.len() as u64) && fs::read(path)? == text.as_bytes() {
        return Ok(());
    }
    fs::write(path, text)?;
    fs::set_permissions(path, Permissions::from_mode(0o644))
}
