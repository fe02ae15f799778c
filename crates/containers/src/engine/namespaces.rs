//! What a pod's containers share besides the network. Mounts in the sandbox's folder keep it, so no process has to.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::{io, thread};

use rustix::mount::{MountFlags, mount, mount_bind};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use super::error::{Result, Step};
use super::{SandboxSpec, syscalls};

const IPC: &str = "ipc";
const UTS: &str = "uts";
const SHARED_MEMORY: &str = "shm";

pub struct Namespaces {
    pub network: Option<PathBuf>,
    pub ipc: Option<PathBuf>,
    pub uts: Option<PathBuf>,
    pub shared_memory: PathBuf,
}

impl Namespaces {
    pub fn of(spec: &SandboxSpec, folder: &Path) -> Self {
        Self {
            network: spec.network.clone(),
            ipc: (!spec.host_ipc).then(|| folder.join(IPC)),
            uts: spec.hostname.is_some().then(|| folder.join(UTS)),
            shared_memory: if spec.host_ipc { "/dev/shm".into() } else { folder.join(SHARED_MEMORY) },
        }
    }

    /// Those that are not the host's, each with OCI's name for its kind.
    pub fn pinned(&self) -> impl Iterator<Item = (&'static str, &PathBuf)> {
        let all = [("network", &self.network), ("ipc", &self.ipc), ("uts", &self.uts)];
        all.into_iter().filter_map(|(kind, path)| Some((kind, path.as_ref()?)))
    }

    /// They are gone if the server has come back in another mount namespace.
    pub fn exist(&self) -> bool {
        self.pinned().all(|(_, pin)| rustix::fs::statfs(pin).is_ok_and(|system| system.f_type == libc::NSFS_MAGIC))
    }

    pub fn create(&self, hostname: &str, sysctls: &[(String, String)]) -> Result<()> {
        if self.ipc.is_some() {
            let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
            fs::create_dir(&self.shared_memory).step("make /dev/shm")?;
            mount("shm", &self.shared_memory, "tmpfs", flags, c"mode=1777,size=65536k").step("mount /dev/shm")?;
        }
        // A thread of its own takes the namespaces with it when it ends.
        thread::scope(|scope| {
            let worker = thread::Builder::new().spawn_scoped(scope, || self.enter(hostname, sysctls));
            worker
                .and_then(|it| it.join().map_err(|_| io::ErrorKind::Other.into()))
                .step("make the pod's namespaces")?
        })
    }

    /// Undoes [`Self::create`] for the sandbox in this folder.
    pub fn release(folder: &Path) -> Result<()> {
        [IPC, UTS, SHARED_MEMORY].into_iter().try_for_each(|name| super::records::remove(&folder.join(name)))
    }

    fn enter(&self, hostname: &str, sysctls: &[(String, String)]) -> Result<()> {
        if let Some(path) = &self.ipc {
            pin_new(UnshareFlags::NEWIPC, "ipc", path).step("make the pod's IPC namespace")?;
        }
        if let Some(path) = &self.uts {
            pin_new(UnshareFlags::NEWUTS, "uts", path).step("make the pod's UTS namespace")?;
            rustix::system::sethostname(hostname.as_bytes()).step(format_args!("set the hostname {hostname:?}"))?;
        }
        if let Some(path) = &self.network {
            let network = File::open(path).step(format_args!("open {}", path.display()))?;
            move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).step("join the network")?;
        }
        sysctls
            .iter()
            .try_for_each(|(file, value)| fs::write(file, value).step(format_args!("set {file} to {value:?}")))
    }
}

fn pin_new(flag: UnshareFlags, kind: &str, pin: &Path) -> io::Result<()> {
    syscalls::unshare(flag)?;
    File::create(pin)?;
    Ok(mount_bind(format!("/proc/thread-self/ns/{kind}"), pin)?)
}
