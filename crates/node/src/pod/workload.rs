//! A pod as the agent reads it. It is read for each pass and not kept, as it would outweigh all else about a pod.

use std::collections::BTreeMap;
use std::time::Duration;

use coracle_model::json::null_as_default;
use coracle_model::{Labels, Quantity, Text};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::image;
use super::references::{Source, Variable};
use super::status::Status;
use crate::pressure;

pub type Amounts = BTreeMap<Text, Quantity>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub metadata: Metadata,
    pub spec: Spec,
    pub(crate) status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub annotations: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub init_containers: Vec<Container>,
    #[serde(deserialize_with = "null_as_default")]
    pub containers: Vec<Container>,
    pub ephemeral_containers: Vec<Container>,
    pub restart_policy: Text,
    pub host_network: bool,
    pub termination_grace_period_seconds: i64,
    pub active_deadline_seconds: Option<i64>,
    pub readiness_gates: Vec<ReadinessGate>,
    /// Of the pod as a whole.
    pub resources: Requirements,
    pub security_context: SecurityContext,
    pub os: Named,
    pub(crate) volumes: Vec<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Requirements {
    pub limits: Amounts,
    pub requests: Amounts,
}

/// A pod's or a container's.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecurityContext {
    pub run_as_non_root: Option<bool>,
    pub run_as_user: Option<i64>,
    pub sysctls: Vec<Named>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReadinessGate {
    pub condition_type: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: Text,
    pub image: Text,
    pub image_pull_policy: Text,
    pub resources: Requirements,
    pub security_context: SecurityContext,
    pub(crate) env: Vec<Variable>,
    pub(crate) env_from: Vec<Source>,
    pub(crate) volume_mounts: Vec<Named>,
    pub(crate) volume_devices: Vec<Named>,
    restart_policy: Text,
    resize_policy: Vec<ResizePolicy>,
    lifecycle: Lifecycle,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResizePolicy {
    resource_name: Text,
    restart_policy: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Lifecycle {
    post_start: Option<IgnoredAny>,
    pre_stop: Hook,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hook {
    sleep: Sleep,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sleep {
    seconds: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerKind {
    Init,
    /// An init container that keeps running beside the main ones.
    Sidecar,
    Main,
    Ephemeral,
}

impl ContainerKind {
    /// Where a pod's spec has such containers.
    pub fn list(self) -> &'static str {
        match self {
            Self::Init | Self::Sidecar => "initContainers",
            Self::Main => "containers",
            Self::Ephemeral => "ephemeralContainers",
        }
    }
}

impl Workload {
    /// For a mirror pod, the UID of the static pod that it stands for.
    pub fn mirrored_uid(&self) -> Option<&Text> {
        self.metadata.annotations.get("kubernetes.io/config.mirror")
    }

    /// The node has chosen it to relieve a shortage.
    pub(crate) fn is_evicted(&self) -> bool {
        self.status.reason == pressure::EVICTED
    }

    /// In the order in which they start.
    pub fn containers(&self) -> impl Iterator<Item = (ContainerKind, &Container)> {
        let init_kind =
            |it: &Container| if it.restart_policy == "Always" { ContainerKind::Sidecar } else { ContainerKind::Init };
        let init = self.spec.init_containers.iter().map(move |it| (init_kind(it), it));
        let main = self.spec.containers.iter().map(|it| (ContainerKind::Main, it));
        init.chain(main).chain(self.spec.ephemeral_containers.iter().map(|it| (ContainerKind::Ephemeral, it)))
    }

    /// Whether a container is started again after it has exited with this code.
    pub fn restarts(&self, kind: ContainerKind, exit_code: i32) -> bool {
        match (kind, self.spec.restart_policy.as_str()) {
            (ContainerKind::Sidecar, _) | (ContainerKind::Main, "Always") => true,
            (ContainerKind::Ephemeral, _) | (_, "Never") => false,
            _ => exit_code != 0,
        }
    }
}

impl Container {
    /// With the registry and the tag that a short name implies.
    pub fn full_image(&self) -> Text {
        image::in_full(&self.image)
    }

    pub(crate) fn has_post_start_hook(&self) -> bool {
        self.lifecycle.post_start.is_some()
    }

    /// Zero unless its `preStop` hook is a `sleep`.
    pub fn pre_stop_sleep(&self) -> Duration {
        Duration::from_secs(self.lifecycle.pre_stop.sleep.seconds.try_into().unwrap_or(0))
    }

    /// Whether its resize policy asks for a restart to get from the one to the other.
    pub(crate) fn restarts_to_resize(&self, from: &Requirements, to: &Requirements) -> bool {
        let changes =
            |name| from.limits.get(name) != to.limits.get(name) || from.requests.get(name) != to.requests.get(name);
        self.resize_policy
            .iter()
            .any(|policy| policy.restart_policy == "RestartContainer" && changes(&policy.resource_name))
    }
}
