//! The parts of a pod that only a real runtime reads.

use std::time::Duration;

use coracle_model::Text;
use coracle_model::json::null_as_default;
use coracle_node::runtime::{ContainerKind, Requirements};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::engine::{ContainerSecurity, PodSecurity, Resources};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    init_containers: Vec<ContainerSpec>,
    #[serde(deserialize_with = "null_as_default")]
    containers: Vec<ContainerSpec>,
    ephemeral_containers: Vec<ContainerSpec>,
    pub image_pull_secrets: Vec<Named>,
    pub host_network: bool,
    #[serde(rename = "hostPID")]
    pub host_pid: bool,
    #[serde(rename = "hostIPC")]
    pub host_ipc: bool,
    pub host_users: Option<bool>,
    pub share_process_namespace: bool,
    pub security_context: PodSecurity,
    pub runtime_class_name: Text,
    pub resource_claims: Vec<IgnoredAny>,
    pub priority_class_name: Text,
    pub termination_grace_period_seconds: i64,
    resources: Requirements,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    #[serde(rename = "podIP")]
    pub pod_ip: Text,
    pub qos_class: Text,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
    ephemeral_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ContainerStatus {
    #[serde(rename = "containerID")]
    id: Text,
    pub started: bool,
    pub ready: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerSpec {
    pub name: Text,
    pub working_dir: String,
    pub stdin: bool,
    pub stdin_once: bool,
    pub tty: bool,
    pub security_context: ContainerSecurity,
    pub target_container_name: Text,
    pub termination_message_policy: Text,
    pub lifecycle: Lifecycle,
    pub startup_probe: Option<Probe>,
    pub liveness_probe: Option<Probe>,
    pub readiness_probe: Option<Probe>,
    pub resources: Requirements,
    restart_policy: Text,
    ports: Vec<DeclaredPort>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeclaredPort {
    name: Text,
    container_port: u16,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifecycle {
    pub post_start: Option<Action>,
    pub pre_stop: Option<Action>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Probe {
    #[serde(flatten)]
    pub action: Action,
    initial_delay_seconds: u64,
    timeout_seconds: u64,
    period_seconds: u64,
    pub success_threshold: u32,
    pub failure_threshold: u32,
    pub termination_grace_period_seconds: Option<i64>,
}

/// What a probe or a hook does. One is set.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Action {
    pub exec: Option<Exec>,
    pub http_get: Option<HttpGet>,
    pub tcp_socket: Option<Endpoint>,
    pub grpc: Option<Grpc>,
    pub sleep: Option<Sleep>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Exec {
    pub command: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HttpGet {
    #[serde(flatten)]
    pub endpoint: Endpoint,
    pub scheme: Text,
    pub path: Text,
    pub http_headers: Vec<Header>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Header {
    pub name: Text,
    pub value: Text,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Endpoint {
    /// Empty for the pod's address.
    pub host: Text,
    pub port: Option<Port>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub enum Port {
    Number(u16),
    Name(Text),
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Grpc {
    pub port: u16,
    pub service: Text,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Sleep {
    pub seconds: u64,
}

impl PodSpec {
    pub fn all_containers(&self) -> impl Iterator<Item = &ContainerSpec> {
        self.init_containers.iter().chain(&self.containers).chain(&self.ephemeral_containers)
    }

    /// With the name of its list.
    pub fn container(&self, name: &str) -> Option<(&'static str, ContainerSpec)> {
        let lists = [
            (ContainerKind::Init, &self.init_containers),
            (ContainerKind::Main, &self.containers),
            (ContainerKind::Ephemeral, &self.ephemeral_containers),
        ];
        lists.into_iter().find_map(|(kind, list)| Some((kind.list(), list.iter().find(|it| it.name == name)?.clone())))
    }

    /// For the pod's cgroup. Its containers' limits need no sum above them, but their shares of the CPU do.
    pub fn resources(&self) -> Resources {
        let sidecars = self.init_containers.iter().filter(|container| container.restart_policy == "Always");
        let request = |container: &ContainerSpec| resources(&container.resources).cpu_request_millis;
        let lasting = sidecars.chain(&self.containers).map(request).fold(0, u64::saturating_add);
        let stated = resources(&self.resources);
        let most = self.init_containers.iter().map(request).fold(lasting.max(stated.cpu_request_millis), u64::max);
        Resources { cpu_request_millis: most, ..stated }
    }
}

/// A limit of zero is none.
pub fn resources(Requirements { limits, requests }: &Requirements) -> Resources {
    let positive = |amount: i64| u64::try_from(amount).ok().filter(|&amount| amount > 0);
    Resources {
        cpu_request_millis: requests.get("cpu").and_then(|cpu| positive(cpu.millis())).unwrap_or_default(),
        cpu_limit_millis: limits.get("cpu").and_then(|cpu| positive(cpu.millis())),
        memory_limit_bytes: limits.get("memory").and_then(|memory| positive(memory.units())),
    }
}

impl PodStatus {
    pub fn of(&self, container_id: &str) -> Option<&ContainerStatus> {
        let lists = [&self.init_container_statuses, &self.container_statuses, &self.ephemeral_container_statuses];
        lists.into_iter().flatten().find(|status| status.id == container_id)
    }
}

impl ContainerSpec {
    pub fn port(&self, port: Option<&Port>) -> Result<u16, String> {
        match port {
            Some(Port::Number(number)) => Ok(*number),
            Some(Port::Name(name)) => {
                let declared = self.ports.iter().find(|port| port.name == *name);
                declared.map(|port| port.container_port).ok_or_else(|| format!("port {name:?} not found"))
            }
            None => Err("no port is given".into()),
        }
    }
}

impl Probe {
    pub fn initial_delay(&self) -> Duration {
        Duration::from_secs(self.initial_delay_seconds)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.max(1))
    }

    pub fn period(&self) -> Duration {
        Duration::from_secs(self.period_seconds.max(1))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_has_the_share_of_its_busiest_stage_and_only_its_own_limits() {
        let asking = |cpu| json!({"resources": {"requests": {"cpu": cpu}, "limits": {"cpu": cpu}}});
        let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": "50m"}}});
        for (init, share) in [("100m", 350), ("1", 1000)] {
            let spec = json!({
                "initContainers": [asking(init), sidecar], "containers": [asking("100m"), asking("200m")],
                "resources": {"limits": {"memory": "1Ki"}},
            });
            let found = PodSpec::deserialize(spec).unwrap().resources();
            let expected =
                Resources { cpu_request_millis: share, cpu_limit_millis: None, memory_limit_bytes: Some(1024) };
            assert!(found == expected);
        }
    }
}
