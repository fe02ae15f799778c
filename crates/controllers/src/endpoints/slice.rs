//! An EndpointSlice and its parts, as they are read, compared and written.

use coracle_model::json::null_as_default;
use coracle_model::views::View;
use coracle_model::{Resource, Text};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::annotations::Annotated;

#[derive(Default, Deserialize)]
#[serde(from = "Stored")]
pub struct Slice {
    pub metadata: Annotated,
    pub shape: Shape,
    pub endpoints: Vec<Endpoint>,
    /// The names of the endpoints' pods.
    pub pods: FxHashSet<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stored {
    metadata: Annotated,
    address_type: Text,
    #[serde(deserialize_with = "null_as_default")]
    ports: Vec<Port>,
    #[serde(deserialize_with = "null_as_default")]
    endpoints: Vec<Endpoint>,
}

impl From<Stored> for Slice {
    fn from(Stored { metadata, address_type, ports, endpoints }: Stored) -> Self {
        let pods = endpoints.iter().map(|endpoint| endpoint.identity().pod).collect();
        Self { metadata, shape: Shape { address_type, ports }, endpoints, pods }
    }
}

impl View for Slice {
    const RESOURCE: Resource = Resource::ENDPOINT_SLICES;
}

/// What all the endpoints of one slice share.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub address_type: Text,
    pub ports: Vec<Port>,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub name: Text,
    pub port: i64,
    pub protocol: Text,
    pub app_protocol: Option<Text>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Endpoint {
    pub addresses: Vec<Text>,
    pub conditions: Conditions,
    pub hostname: Option<Text>,
    pub node_name: Option<Text>,
    pub zone: Option<Text>,
    pub hints: Option<Hints>,
    pub target_ref: Option<Reference>,
}

/// What makes an endpoint the same one after a change.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub pod: Text,
    pub ip: Text,
}

impl Endpoint {
    pub fn identity(&self) -> Identity {
        let pod = self.target_ref.as_ref().map(|target| target.name.clone());
        Identity { pod: pod.unwrap_or_default(), ip: self.addresses.first().cloned().unwrap_or_default() }
    }
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Conditions {
    pub ready: Option<bool>,
    pub serving: Option<bool>,
    pub terminating: Option<bool>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hints {
    pub for_zones: Vec<Hint>,
    pub for_nodes: Vec<Hint>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Hint {
    pub name: Text,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub uid: Text,
    pub kind: Text,
    pub namespace: Text,
    pub name: Text,
    pub api_version: Text,
    pub resource_version: Text,
    pub field_path: Text,
}
