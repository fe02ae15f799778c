//! Upstream's kubelet with containerd, runc and CNI plugins, with its rate limits lifted. Only for an enclosure.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use rustix::mount::{MountFlags, UnmountFlags, mount, mount_bind, unmount};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    process::Process,
    upstream::{self, Upstream},
};

const NEEDS: &str = "this needs Debian's packages containerd, runc and containernetworking-plugins, or their like";
const PLUGIN_FOLDERS: [&str; 3] = ["/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"];
const ADDRESS: &str = "192.0.2.1";
const SOCKET: &str = "/run/containerd/containerd.sock";
/// Both programs write there, whatever they are told.
const FIXED_FOLDERS: [&str; 3] = ["/run", "/var/lib", "/var/log"];
/// A kubelet insists on these, which are the whole machine's. It is shown files that say so.
const SYSCTLS: [(&str, u32); 6] = [
    ("vm/overcommit_memory", 1),
    ("vm/panic_on_oom", 0),
    ("kernel/panic", 10),
    ("kernel/panic_on_oops", 1),
    ("kernel/keys/root_maxkeys", 1_000_000),
    ("kernel/keys/root_maxbytes", 25_000_000),
];

/// Its containers and their mounts go with the enclosure.
pub struct Kubelet {
    processes: Vec<Process>,
    folder: TempDir,
}

impl Kubelet {
    /// Returns when its node takes pods. `pause` is the image of their sandboxes.
    pub async fn start(upstream: &Upstream, pause: &str) -> Result<Self> {
        let plugins = PLUGIN_FOLDERS.into_iter().find(|it| Path::new(it).join("ptp").exists()).context(NEEDS)?;
        let mut this = Self { processes: Vec::new(), folder: TempDir::with_prefix("kubelet-")? };
        let folder = this.folder.path().to_owned();
        // As a mount of its own, it can be rid of all that is mounted below it at once.
        mount_bind(&folder, &folder)?;
        shield_the_machine(&folder)?;
        let address = ["address", "add", ADDRESS, "dev", "lo"];
        Process::spawn(Command::new("ip").args(address), &folder)?.finish().await?.success()?;
        fs::create_dir(folder.join("cni"))?;
        fs::write(folder.join("cni/pods.conflist"), network().to_string())?;
        fs::write(folder.join("containerd.toml"), containerd_settings(&folder, plugins, pause))?;
        fs::write(folder.join("kubelet.json"), kubelet_settings(&folder).to_string())?;

        let mut containerd =
            Process::spawn(Command::new("containerd").args(["--config", "containerd.toml"]), &folder).context(NEEDS)?;
        upstream::wait_for(&mut containerd, async || Ok(fs::metadata(SOCKET).map(drop)?)).await?;
        let mut command = Command::new(upstream.binaries.path("kubelet"));
        command.args(["--config=kubelet.json", "--cert-dir=pki", "--hostname-override=peer", "--node-ip", ADDRESS]);
        command.arg("--kubeconfig").arg(upstream.kubeconfig()).arg("--root-dir").arg(folder.join("kubelet"));
        let mut kubelet = Process::spawn(&mut command, &folder)?;
        upstream::wait_for(&mut kubelet, async || {
            let node: Value =
                serde_json::from_slice(&upstream.client.connect().await?.get("/api/v1/nodes/peer").await?)?;
            ensure!(node["spec"]["taints"][0].is_null(), "the node is not ready: {}", node["status"]["conditions"]);
            Ok(())
        })
        .await?;
        this.processes = vec![kubelet, containerd];
        Ok(this)
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.processes.clear();
        // The kubelet has made some of these mounts shared, but only among themselves.
        if let Err(error) = unmount(self.folder.path(), UnmountFlags::DETACH) {
            eprintln!("warning: cannot unmount {}: {error}", self.folder.path().display());
        }
    }
}

fn shield_the_machine(folder: &Path) -> Result<()> {
    for fixed in FIXED_FOLDERS {
        mount("tmpfs", fixed, "tmpfs", MountFlags::empty(), None).with_context(|| format!("covering {fixed}"))?;
    }
    for (name, value) in SYSCTLS {
        let (stand_in, real) = (folder.join(name.replace('/', ".")), Path::new("/proc/sys").join(name));
        fs::write(&stand_in, format!("{value}\n"))?;
        mount_bind(&stand_in, &real).with_context(|| format!("covering {}", real.display()))?;
    }
    Ok(())
}

/// Routed veth links, as in kind and in coracle.
fn network() -> Value {
    let addresses = json!({"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]});
    json!({"cniVersion": "0.3.1", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]})
}

fn containerd_settings(folder: &Path, plugins: &str, pause: &str) -> String {
    let (root, cni) = (json!(folder.join("containerd")), json!(folder.join("cni")));
    format!(
        r#"version = 2
           root = {root}
           disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
           [plugins."io.containerd.grpc.v1.cri"]
           sandbox_image = "{pause}"
           restrict_oom_score_adj = true
           disable_apparmor = true
           cni = {{bin_dir = "{plugins}", conf_dir = {cni}}}"#
    )
}

fn kubelet_settings(folder: &Path) -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{SOCKET}"), "cgroupDriver": "cgroupfs",
        "protectKernelDefaults": true, "failSwapOn": false, "makeIPTablesUtilChains": false,
        "address": "127.0.0.1", "clusterDNS": ["10.96.0.10"], "resolvConf": "",
        "volumePluginDir": folder.join("plugins"),
        "evictionHard": {"memory.available": "100Mi"}, "imageGCHighThresholdPercent": 100,
        "kubeAPIQPS": 20_000, "kubeAPIBurst": 20_000, "eventRecordQPS": 20_000, "eventBurst": 20_000,
    })
}
