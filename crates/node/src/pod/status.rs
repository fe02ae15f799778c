//! The part of a pod's status that the agent owns. What is written reads back equal, so an idle pass writes nothing.

use coracle_model::Text;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::conditions::{self, Condition};
use super::workload::{Amounts, Requirements};
use crate::runtime::User;

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub phase: Text,
    pub reason: Text,
    pub message: Text,
    #[serde(rename = "hostIP")]
    pub host_ip: Text,
    #[serde(rename = "podIP")]
    pub pod_ip: Text,
    pub start_time: Option<Timestamp>,
    /// Those of others too.
    pub conditions: Vec<Condition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
    pub ephemeral_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: Text,
    pub state: State,
    pub last_state: State,
    pub ready: bool,
    pub started: bool,
    pub restart_count: i32,
    pub image: Text,
    #[serde(rename = "imageID")]
    pub image_id: Text,
    #[serde(rename = "containerID")]
    pub container_id: Text,
    pub allocated_resources: Amounts,
    /// What it runs with, or last ran with.
    pub resources: Option<Requirements>,
    pub user: Option<ContainerUser>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct ContainerUser {
    pub linux: User,
}

impl ContainerStatus {
    pub fn is_unready(&self) -> bool {
        self.started && !self.ready
    }
}

/// At most one is set.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct State {
    pub waiting: Option<Waiting>,
    pub running: Option<Running>,
    pub terminated: Option<Exit>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Waiting {
    pub reason: Text,
    pub message: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Running {
    pub started_at: Option<Timestamp>,
}

/// How a container ended. Times are in whole seconds.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exit {
    pub exit_code: i32,
    pub reason: Text,
    pub message: Text,
    pub finished_at: Option<Timestamp>,
    pub(crate) started_at: Option<Timestamp>,
    #[serde(rename = "containerID")]
    pub(crate) container_id: Text,
}

impl Exit {
    /// The `reason` where its process could not be started.
    pub const START_ERROR: &str = "StartError";

    pub fn with_code(exit_code: i32, at: Timestamp) -> Self {
        let reason = if exit_code == 0 { "Completed" } else { "Error" };
        Self { exit_code, reason: reason.into(), finished_at: Some(at), ..Self::default() }
    }
}

impl State {
    pub fn waiting(reason: impl Into<Text>, message: impl Into<Text>) -> Self {
        Self { waiting: Some(Waiting { reason: reason.into(), message: message.into() }), ..Self::default() }
    }

    pub fn running(since: Timestamp) -> Self {
        Self { running: Some(Running { started_at: Some(since) }), ..Self::default() }
    }

    pub fn terminated(exit: Exit) -> Self {
        Self { terminated: Some(exit), ..Self::default() }
    }

    /// Of an attempt that runs or has ended.
    pub fn started_at(&self) -> Option<Timestamp> {
        self.running.as_ref().map_or_else(|| self.terminated.as_ref()?.started_at, |running| running.started_at)
    }
}

impl Status {
    pub fn of(&self, container: &str) -> Option<&ContainerStatus> {
        let lists = [&self.container_statuses, &self.init_container_statuses, &self.ephemeral_container_statuses];
        lists.into_iter().flatten().find(|status| status.name == container)
    }

    pub fn write_into(&self, pod: &mut Value) {
        let mut own = json!(self);
        let lists = [
            ("initContainerStatuses", "initContainers"),
            ("containerStatuses", "containers"),
            ("ephemeralContainerStatuses", "ephemeralContainers"),
        ];
        for (statuses, containers) in lists {
            own.items_at(statuses).iter_mut().zip(pod["spec"][containers].items()).for_each(echo_mounts);
        }
        // The conditions of others have fields that are not read here.
        for condition in own.items_at("conditions").iter_mut().filter(|it| !conditions::is_own(it["type"].text())) {
            let stored = pod["status"]["conditions"].items().iter().find(|stored| stored["type"] == condition["type"]);
            stored.into_iter().for_each(|stored| condition.clone_from(stored));
        }
        let status = pod.at("status");
        for (list, address) in [("hostIPs", &self.host_ip), ("podIPs", &self.pod_ip)] {
            status.set(list, (!address.is_empty()).then(|| json!([{"ip": address}])));
        }
        if let Value::Object(members) = own {
            members.into_iter().for_each(|(name, value)| status.set(&name, value));
        }
    }
}

fn echo_mounts((status, container): (&mut Value, &Value)) {
    for mount in container["volumeMounts"].items() {
        let mut mounted = json!({"name": mount["name"], "mountPath": mount["mountPath"]});
        if mount["readOnly"].is_true() {
            let is_recursive = matches!(mount["recursiveReadOnly"].text(), "Enabled" | "IfPossible");
            mounted.set("readOnly", true);
            mounted.set("recursiveReadOnly", if is_recursive { "Enabled" } else { "Disabled" });
        }
        status.push_to("volumeMounts", mounted);
    }
}
