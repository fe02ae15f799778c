//! The driver's side of the messages. It shares no code with coracle's.

use std::collections::BTreeMap;

use prost::Message;

pub type Strings = BTreeMap<String, String>;

#[derive(Message)]
pub struct Empty {}

#[derive(Message)]
pub struct PluginInfo {
    #[prost(string, tag = "1")]
    pub r#type: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub endpoint: String,
    #[prost(string, tag = "4")]
    pub supported_version: String,
}

#[derive(Message)]
pub struct Outcome {
    #[prost(bool, tag = "1")]
    pub registered: bool,
}

#[derive(Message)]
pub struct About {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(int64, tag = "2")]
    pub limit: i64,
    #[prost(message, optional, tag = "3")]
    pub topology: Option<Segments>,
}

#[derive(Message)]
pub struct Segments {
    #[prost(btree_map = "string, string", tag = "1")]
    pub all: Strings,
}

/// Capabilities are three messages deep, and each has just the field 1.
#[derive(Message)]
pub struct Nest {
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub inner: Vec<Vec<u8>>,
}

/// Also a range of capacities, whose first field is the size that is required.
#[derive(Message)]
pub struct Number {
    #[prost(int64, tag = "1")]
    pub value: i64,
}

#[derive(Message)]
pub struct Staging {
    #[prost(string, tag = "1")]
    pub volume: String,
    #[prost(btree_map = "string, string", tag = "2")]
    pub from_controller: Strings,
    #[prost(string, tag = "3")]
    pub path: String,
    #[prost(btree_map = "string, string", tag = "5")]
    pub secrets: Strings,
    #[prost(btree_map = "string, string", tag = "6")]
    pub context: Strings,
}

#[derive(Message)]
pub struct Publishing {
    #[prost(string, tag = "1")]
    pub volume: String,
    #[prost(string, tag = "3")]
    pub staged_at: String,
    #[prost(string, tag = "4")]
    pub path: String,
    #[prost(message, required, tag = "5")]
    pub usage: Usage,
    #[prost(btree_map = "string, string", tag = "7")]
    pub secrets: Strings,
    #[prost(btree_map = "string, string", tag = "8")]
    pub context: Strings,
}

#[derive(Message)]
pub struct Usage {
    #[prost(message, optional, tag = "1")]
    pub as_block: Option<Empty>,
}

/// A request to unstage, to unpublish or to expand.
#[derive(Message)]
pub struct AtPath {
    #[prost(string, tag = "1")]
    pub volume: String,
    #[prost(string, tag = "2")]
    pub path: String,
    #[prost(message, optional, tag = "3")]
    pub size: Option<Number>,
}
