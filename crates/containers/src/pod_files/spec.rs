//! The parts of a pod that its files and its environment are made from.

use std::collections::BTreeMap;

use coracle_model::json::null_as_default;
use coracle_model::{Labels, Object, Quantity, Text};
use coracle_node::runtime::Requirements;
use serde::Deserialize;
use serde::de::IgnoredAny;

pub struct Pod<'a> {
    pub object: &'a Object,
    pub annotations: Labels,
    pub spec: Spec,
}

impl<'a> Pod<'a> {
    pub fn read(object: &'a Object) -> Self {
        let Manifest { metadata, spec } = object.parse();
        Self { object, annotations: metadata.annotations, spec }
    }

    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        self.spec.init_containers.iter().chain(&self.spec.containers).chain(&self.spec.ephemeral_containers)
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers().find(|container| container.name == name)
    }

    pub fn volume(&self, name: &str) -> Option<&Volume> {
        self.spec.volumes.iter().find(|volume| volume.name == name)
    }

    /// A volume that no container uses is never made.
    pub fn used_volumes(&self) -> impl Iterator<Item = &Volume> {
        let uses = || self.containers().flat_map(|it| it.volume_mounts.iter().chain(&it.volume_devices));
        self.spec.volumes.iter().filter(move |volume| uses().any(|used| used.name == volume.name))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    annotations: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub node_name: Text,
    pub service_account_name: Text,
    pub init_containers: Vec<Container>,
    #[serde(deserialize_with = "null_as_default")]
    pub containers: Vec<Container>,
    pub ephemeral_containers: Vec<Container>,
    pub volumes: Vec<Volume>,
    pub resources: Requirements,
    pub security_context: SecurityContext,
    pub enable_service_links: Option<bool>,
    pub host_network: bool,
    pub hostname: Text,
    pub subdomain: Text,
    #[serde(rename = "setHostnameAsFQDN")]
    pub set_hostname_as_fqdn: bool,
    pub host_aliases: Vec<HostAlias>,
    pub dns_policy: Text,
    pub dns_config: DnsConfig,
}

/// A pod's or a container's.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecurityContext {
    pub run_as_user: Option<u32>,
    pub fs_group: Option<u32>,
    pub fs_group_change_policy: Text,
    pub read_only_root_filesystem: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HostAlias {
    pub ip: Text,
    pub hostnames: Vec<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DnsConfig {
    pub nameservers: Vec<String>,
    pub searches: Vec<String>,
    pub options: Vec<DnsOption>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DnsOption {
    pub name: String,
    pub value: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: Text,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub env: Vec<Variable>,
    pub env_from: Vec<Import>,
    pub resources: Requirements,
    pub restart_policy: Text,
    pub security_context: SecurityContext,
    pub volume_mounts: Vec<VolumeMount>,
    pub volume_devices: Vec<VolumeMount>,
    pub termination_message_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub value_from: Option<ValueSource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ValueSource {
    pub config_map_key_ref: Option<Reference>,
    pub secret_key_ref: Option<Reference>,
    pub field_ref: Option<FieldRef>,
    pub resource_field_ref: Option<ResourceRef>,
}

/// An item of `envFrom`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Import {
    pub prefix: String,
    pub config_map_ref: Option<Reference>,
    pub secret_ref: Option<Reference>,
}

/// To a ConfigMap or a Secret.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    #[serde(alias = "secretName")]
    pub name: Text,
    pub optional: bool,
    /// For a variable.
    pub key: Text,
    /// For a volume.
    pub items: Vec<Item>,
    pub default_mode: Option<u32>,
}

/// A file of a volume, from a key or from the pod itself.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Item {
    pub path: String,
    pub mode: Option<u32>,
    pub key: Text,
    pub field_ref: Option<FieldRef>,
    pub resource_field_ref: Option<ResourceRef>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FieldRef {
    pub field_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceRef {
    pub container_name: Text,
    pub resource: Text,
    pub divisor: Quantity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeMount {
    pub name: Text,
    #[serde(alias = "devicePath")]
    pub mount_path: String,
    pub sub_path: String,
    pub sub_path_expr: String,
    pub read_only: bool,
    pub recursive_read_only: Text,
    pub mount_propagation: Text,
}

/// A volume, or a part of a projected one.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: Text,
    pub config_map: Option<Reference>,
    pub secret: Option<Reference>,
    #[serde(rename = "downwardAPI")]
    pub downward_api: Option<DownwardFiles>,
    pub service_account_token: Option<TokenSource>,
    pub projected: Option<Projected>,
    pub empty_dir: Option<EmptyDir>,
    pub host_path: Option<HostPath>,
    pub persistent_volume_claim: Option<ClaimSource>,
    pub ephemeral: Option<IgnoredAny>,
    pub csi: Option<crate::csi::Source>,
    /// The name of any other kind.
    #[serde(flatten)]
    pub others: BTreeMap<Text, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DownwardFiles {
    pub items: Vec<Item>,
    pub default_mode: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TokenSource {
    pub path: String,
    pub audience: Text,
    pub expiration_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Projected {
    #[serde(deserialize_with = "null_as_default")]
    pub sources: Vec<Volume>,
    pub default_mode: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EmptyDir {
    pub medium: Text,
    pub size_limit: Quantity,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct HostPath {
    pub path: String,
    #[serde(rename = "type")]
    pub kind: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSource {
    pub claim_name: Text,
    pub read_only: bool,
}
