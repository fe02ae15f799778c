//! An engine in an awkwardly named folder, with a busybox image.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use coracle_api::nodes::LogOptions;
use coracle_containers::engine::{self, Config, Container, ContainerSpec, Engine, Sandbox, SandboxSpec};
use futures_util::StreamExt;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::thread::UnshareFlags;
use tempfile::TempDir;

const APPLETS: &str =
    "cat chmod cut grep head hostname id ls mkdir mknod mount readlink seq sh sleep stty tail touch tr unshare";

/// Must come before the first thread.
pub fn leave_the_machine() {
    #[expect(unsafe_code, reason = "rustix has no safe way")]
    // SAFETY: the table of descriptors is not among them.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS | UnshareFlags::NEWNET) }.unwrap();
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).unwrap();
}

pub fn mount_tmpfs(folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    mount("tmpfs", folder, "tmpfs", MountFlags::empty(), None).unwrap();
}

pub struct Rig {
    pub engine: Engine,
    /// For a test's own files.
    pub folder: PathBuf,
    oci_runtime: Option<&'static str>,
    _root: TempDir,
}

impl Rig {
    pub fn new(oci_runtime: Option<&'static str>) -> Self {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join(format!("a b,c:d\\{}", "long".repeat(30)));
        let (lower, upper) = (folder.join("lower"), folder.join("upper"));
        [lower.join("bin"), lower.join("etc"), upper.join("etc")].iter().try_for_each(fs::create_dir_all).unwrap();
        fs::copy("/bin/busybox", lower.join("bin/busybox")).unwrap_or_else(|error| panic!("busybox-static: {error}"));
        APPLETS.split(' ').for_each(|name| symlink("busybox", lower.join("bin").join(name)).unwrap());
        fs::write(lower.join("etc/passwd"), "hidden:x:1:1::/:\n").unwrap();
        fs::write(upper.join("etc/passwd"), "root:x:0:0::/root:\nweb:x:33:44::/srv:\n").unwrap();
        fs::write(lower.join("etc/group"), "staff:x:50:web\n").unwrap();
        Self { engine: open(&folder, oci_runtime), folder, oci_runtime, _root: root }
    }

    pub fn engine_folder(&self) -> PathBuf {
        self.folder.join("engine")
    }

    /// As a server would that has restarted.
    pub fn reopen(&self) -> Engine {
        open(&self.folder, self.oci_runtime)
    }

    pub async fn sandbox(&self) -> Sandbox {
        self.engine.create_sandbox(pod("pod")).await.unwrap()
    }

    pub fn script(&self, name: &str, script: &str) -> ContainerSpec {
        let layers = vec![self.folder.join("lower"), self.folder.join("upper")];
        ContainerSpec { name: name.into(), layers, argv: shell(script), ..Default::default() }
    }

    pub fn sleeper(&self, name: &str) -> ContainerSpec {
        self.script(name, "exec sleep 1000")
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let swept = engine::sweep(&self.engine_folder());
        coracle_containers::mounts::unmount_under(&self.folder).unwrap();
        swept.unwrap();
    }
}

fn open(folder: &Path, oci_runtime: Option<&str>) -> Engine {
    Engine::open(Config { folder: folder.join("engine"), oci_runtime: oci_runtime.map(Into::into) }).unwrap()
}

pub fn pod(id: &str) -> SandboxSpec {
    SandboxSpec { id: id.into(), hostname: Some(id.into()), ..Default::default() }
}

pub fn shell(script: &str) -> Vec<String> {
    ["sh", "-c", script].map(String::from).into()
}

/// Its whole log, once it has ended.
pub async fn log_of(container: &Container) -> String {
    String::from_utf8(container.logs(&LogOptions { follow: true, ..Default::default() }).concat().await).unwrap()
}

pub async fn output_of(sandbox: &Sandbox, spec: ContainerSpec) -> String {
    let container = sandbox.start(spec).await.unwrap();
    assert_eq!(container.wait().await.message, "");
    log_of(&container).await
}

pub async fn first_output(container: &Container) -> String {
    String::from_utf8(container.logs(&LogOptions { follow: true, ..Default::default() }).next().await.unwrap()).unwrap()
}

pub async fn ask(container: &Container, script: &str) -> String {
    String::from_utf8(container.run(shell(script), None).await.unwrap().text).unwrap()
}
