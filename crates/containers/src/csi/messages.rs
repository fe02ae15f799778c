//! The messages of CSI's node service and of plugin registration, with the fields that a kubelet uses.

use std::collections::BTreeMap;

use prost::Message;

pub type Strings = BTreeMap<String, String>;

/// What has no field, or none that matters.
#[derive(Message)]
pub struct Nothing {}

#[derive(Message)]
pub struct PluginInfo {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub endpoint: String,
    #[prost(string, repeated, tag = "4")]
    pub versions: Vec<String>,
}

#[derive(Message)]
pub struct RegistrationStatus {
    #[prost(bool, tag = "1")]
    pub is_registered: bool,
    #[prost(string, tag = "2")]
    pub error: String,
}

#[derive(Message)]
pub struct NodeInfo {
    #[prost(string, tag = "1")]
    pub node_id: String,
    #[prost(int64, tag = "2")]
    pub max_volumes: i64,
    #[prost(message, required, tag = "3")]
    pub topology: Topology,
}

#[derive(Message)]
pub struct Topology {
    #[prost(btree_map = "string, string", tag = "1")]
    pub segments: Strings,
}

#[derive(Message)]
pub struct Capabilities {
    #[prost(message, repeated, tag = "1")]
    list: Vec<Capability>,
}

#[derive(Message)]
struct Capability {
    #[prost(message, required, tag = "1")]
    rpc: Choice,
}

/// A message that is just an enumeration.
#[derive(Message)]
pub struct Choice {
    #[prost(int32, tag = "1")]
    pub value: i32,
}

#[derive(Clone, Copy)]
pub enum Ability {
    Stage = 1,
    Expand = 3,
    TellWritersApart = 5,
    SetGroup = 6,
}

impl Capabilities {
    pub fn include(&self, ability: Ability) -> bool {
        self.list.iter().any(|it| it.rpc.value == ability as i32)
    }
}

pub enum AccessMode {
    SingleNodeWriter = 1,
    MultiNodeReaderOnly = 3,
    MultiNodeMultiWriter = 5,
    SingleNodeSingleWriter = 6,
    SingleNodeMultiWriter = 7,
}

/// Just one of `block` and `mount` is set.
#[derive(Message)]
pub struct VolumeCapability {
    #[prost(message, optional, tag = "1")]
    pub block: Option<Nothing>,
    #[prost(message, optional, tag = "2")]
    pub mount: Option<MountVolume>,
    #[prost(message, required, tag = "3")]
    pub access_mode: Choice,
}

#[derive(Message)]
pub struct MountVolume {
    #[prost(string, tag = "1")]
    pub fs_type: String,
    #[prost(string, repeated, tag = "2")]
    pub flags: Vec<String>,
    #[prost(string, tag = "3")]
    pub group: String,
}

#[derive(Message)]
pub struct Stage {
    #[prost(string, tag = "1")]
    pub volume_id: String,
    #[prost(btree_map = "string, string", tag = "2")]
    pub publish_context: Strings,
    #[prost(string, tag = "3")]
    pub staging_path: String,
    #[prost(message, required, tag = "4")]
    pub capability: VolumeCapability,
    #[prost(btree_map = "string, string", tag = "5")]
    pub secrets: Strings,
    #[prost(btree_map = "string, string", tag = "6")]
    pub volume_context: Strings,
}

#[derive(Message)]
pub struct Publish {
    #[prost(string, tag = "1")]
    pub volume_id: String,
    #[prost(btree_map = "string, string", tag = "2")]
    pub publish_context: Strings,
    #[prost(string, tag = "3")]
    pub staging_path: String,
    #[prost(string, tag = "4")]
    pub target_path: String,
    #[prost(message, required, tag = "5")]
    pub capability: VolumeCapability,
    #[prost(bool, tag = "6")]
    pub read_only: bool,
    #[prost(btree_map = "string, string", tag = "7")]
    pub secrets: Strings,
    #[prost(btree_map = "string, string", tag = "8")]
    pub volume_context: Strings,
}

/// The reverse of either.
#[derive(Message)]
pub struct Undo {
    #[prost(string, tag = "1")]
    pub volume_id: String,
    #[prost(string, tag = "2")]
    pub path: String,
}

#[derive(Message)]
pub struct Expand {
    #[prost(string, tag = "1")]
    pub volume_id: String,
    #[prost(string, tag = "2")]
    pub volume_path: String,
    #[prost(message, required, tag = "3")]
    pub capacity: CapacityRange,
    #[prost(string, tag = "4")]
    pub staging_path: String,
    #[prost(message, required, tag = "5")]
    pub capability: VolumeCapability,
    #[prost(btree_map = "string, string", tag = "6")]
    pub secrets: Strings,
}

#[derive(Message)]
pub struct CapacityRange {
    #[prost(int64, tag = "1")]
    pub required_bytes: i64,
}
