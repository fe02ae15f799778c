//! Turns the JSON of lists and objects, from a file or a server, into the objects of a snapshot.

mod input;
mod json;
pub mod parallel;
mod rewrite;

use std::sync::Arc;

use coracle_model::fleet::{Instance, InstanceGroup};
use coracle_model::time::Timestamp;
use coracle_model::views::{NodeState, PodState};
use coracle_model::{MalformedObject, Object, Resource, Text};
pub use input::{Fault, Input, Place};
pub use json::Document;
pub use rewrite::current_group;
use serde_json::Value;

use crate::{Coverage, GapCause, Kind, Snapshot};

/// One object as compact JSON, without nulls, managed fields and the last applied configuration.
#[derive(Debug, Default)]
pub struct Item {
    /// Empty in the lists that a server sends of a built-in kind.
    pub kind: Text,
    pub api_version: Text,
    /// All but the two members above.
    json: Vec<u8>,
    /// When the last thing that it records happened.
    latest: Timestamp,
    pub place: Place,
}

/// An object, and when the last thing that it records happened.
pub type Restored = Result<(Arc<Object>, Timestamp), GapCause>;

impl Item {
    pub fn group(&self) -> &str {
        self.api_version.rsplit_once('/').map_or("", |(group, _)| group)
    }

    pub fn to_value(&self) -> Value {
        serde_json::from_slice(&self.json).unwrap_or_default()
    }

    /// Also reads the view that every check of its kind starts from, so that this is done on the caller's thread.
    pub fn restore(self, kind: &Kind) -> Restored {
        let body = rewrite::body(&self, kind).map_err(|error| self.malformed(error))?;
        let mut object = Object::restore(kind.resource, 0, &body, None).map_err(|error| match error {
            MalformedObject::Json(error) => self.malformed(error),
            MalformedObject::Unnamed => GapCause::Malformed(error.to_string()),
        })?;
        if kind.namespaced == object.namespace().is_empty() {
            object.key.namespace = if kind.namespaced { "default" } else { "" }.into();
        }
        match kind.resource {
            Resource::PODS => drop(object.view::<PodState>()),
            Resource::NODES => drop(object.view::<NodeState>()),
            Resource::INSTANCES => drop(object.view::<Instance>()),
            Resource::INSTANCE_GROUPS => drop(object.view::<InstanceGroup>()),
            _ => {}
        }
        if let Some(error) = object.misreading() {
            return Err(GapCause::malformed(&object.key, &error));
        }
        // In a custom kind, a field such as `startTime` may well be a plan.
        let is_understood = !self.group().contains('.') || self.group().ends_with(".k8s.io");
        let latest = if is_understood { self.latest } else { object.meta.creation_timestamp.unwrap_or_default() };
        Ok((Arc::new(object), latest))
    }

    fn malformed(&self, error: serde_json::Error) -> GapCause {
        let metadata = &self.to_value()["metadata"];
        let name = Vec::from_iter(["namespace", "name"].iter().filter_map(|key| metadata[key].as_str())).join("/");
        GapCause::malformed(if name.is_empty() { format!("the one at {}", self.place) } else { name }, &error)
    }
}

impl Snapshot {
    /// Call it after [`Self::cover`]: a malformed object is left out, so its kind is no longer all there.
    pub(crate) fn admit(&mut self, resource: Resource, restored: Restored) {
        match restored {
            Ok((object, latest)) => {
                self.taken = self.taken.max(latest);
                self.insert(object);
            }
            Err(cause) => self.cover(resource, Coverage::Nowhere(cause)),
        }
    }

    /// For when the server's version is not known.
    pub(crate) fn newest_kubelet(&self) -> Option<u32> {
        #[derive(Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Nested {
            status: Option<Box<Nested>>,
            node_info: Option<Box<Nested>>,
            kubelet_version: Text,
        }
        let version = |node: &Arc<Object>| minor_of(&node.parse::<Nested>().status?.node_info?.kubelet_version);
        self.objects(Resource::NODES, "").filter_map(version).max()
    }
}

/// The 29 of `v1.29.3-eks-adc7111`.
pub fn minor_of(version: &str) -> Option<u32> {
    version.strip_prefix("v1.")?.split('.').next()?.parse().ok()
}
