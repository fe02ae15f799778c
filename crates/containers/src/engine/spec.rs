//! How a sandbox and a container are described to the engine.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Container, ContainerSecurity, PodSecurity, Refusal};

/// What the containers of a pod share.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SandboxSpec {
    /// Unique in the cluster, and fit for a file name.
    pub id: String,
    /// The caller's own, given back after adoption.
    pub labels: BTreeMap<String, String>,
    /// Without one, the host's UTS namespace is used.
    pub hostname: Option<String>,
    /// A pinned network namespace. Without one, the server's is used.
    pub network: Option<PathBuf>,
    /// Whether that namespace is the node's.
    pub host_network: bool,
    pub host_ipc: bool,
    pub pids: PidMode,
    pub user_namespace: bool,
    pub security: PodSecurity,
    pub resources: Resources,
}

/// Whose PID namespace a container is in.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PidMode {
    #[default]
    Container,
    Pod,
    Host,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    pub cpu_request_millis: u64,
    pub cpu_limit_millis: Option<u64>,
    pub memory_limit_bytes: Option<u64>,
}

#[derive(Clone, Default)]
pub struct ContainerSpec {
    /// Unique in the sandbox, and fit for a file name.
    pub name: String,
    /// The caller's own, given back after adoption.
    pub labels: BTreeMap<String, String>,
    /// Unpacked for overlayfs, the lowest first.
    pub layers: Vec<PathBuf>,
    pub argv: Vec<String>,
    /// Later ones win. `PATH`, `HOME`, `HOSTNAME` and a terminal's `TERM` are added where absent.
    pub env: Vec<(String, String)>,
    /// It is made if it is missing.
    pub working_dir: String,
    /// Such as `nginx` or `1000:1000`.
    pub image_user: String,
    /// In any order.
    pub mounts: Vec<Mount>,
    pub devices: Vec<Device>,
    pub security: ContainerSecurity,
    pub resources: Resources,
    /// Left at the server's where the host allows no lower.
    pub oom_score_adj: i32,
    /// The container whose PID namespace this one joins.
    pub target: Option<Container>,
    pub stdin: bool,
    pub stdin_once: bool,
    pub tty: bool,
    /// Such as `SIGQUIT`, `QUIT` or `3`. Empty means `SIGTERM`.
    pub stop_signal: String,
    /// For messages: `pod: "web_default(UID)", container: app`.
    pub described_as: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mount {
    pub source: PathBuf,
    pub target: String,
    pub read_only: bool,
    pub recursive_read_only: bool,
    pub propagation: Propagation,
}

/// A block device of the machine that a container may open.
#[derive(Clone, Debug)]
pub struct Device {
    pub source: PathBuf,
    pub target: String,
    pub read_only: bool,
}

/// It only works where the source lies on a mount that passes changes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Propagation {
    #[default]
    None,
    HostToContainer,
    Bidirectional,
}

pub(super) fn check_name(name: &str) -> Result<(), Refusal> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
    let fits = plain && (1..=128).contains(&name.len()) && !name.starts_with('.');
    if fits { Ok(()) } else { Err(Refusal::Name(name.into())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_folder() {
        assert_eq!(check_name("app-0.b_c"), Ok(()));
        for name in ["", ".", "..", "a/b", "a\0", &"a".repeat(129)] {
            assert_eq!(check_name(name), Err(Refusal::Name(name.into())));
        }
    }
}
