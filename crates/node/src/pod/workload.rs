//! A pod as the agent reads it. It is read for each pass and not kept, as it would outweigh all else about a pod.

use coracle_model::json::null_as_default;
use coracle_model::{Labels, Text};
use serde::Deserialize;

use super::status::Status;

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
    restart_policy: Text,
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
        let image = &self.image;
        let registry = match image.split_once('/') {
            None => "docker.io/library/",
            Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => "",
            Some(_) => "docker.io/",
        };
        let has_version = image.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
        format!("{registry}{image}{}", if has_version { "" } else { ":latest" }).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_image_name_gains_its_registry_and_tag() {
        let full = |image: &str| Container { image: image.into(), ..Container::default() }.full_image();
        assert_eq!(
            ["nginx", "acme/web:2", "localhost:5000/web", "quay.io/a@sha256:0"].map(full),
            [
                "docker.io/library/nginx:latest",
                "docker.io/acme/web:2",
                "localhost:5000/web:latest",
                "quay.io/a@sha256:0"
            ]
        );
    }
}
