//! ReplicaSet: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules, Subresource};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["rs".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Scale, Subresource::Status],
        has_generation: true,
        ..Kind::namespaced("apps/v1", "ReplicaSet", Resource::REPLICA_SETS, ReplicaSet)
    }
}

struct ReplicaSet;

impl Rules for ReplicaSet {}
