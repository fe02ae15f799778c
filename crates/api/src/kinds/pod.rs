//! Pod: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules, Subresource};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["po".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Binding, Subresource::Eviction, Subresource::Status],
        has_generation: true,
        returns_deleted: true,
        ..Kind::namespaced("v1", "Pod", Resource::PODS, Pod)
    }
}

struct Pod;

impl Rules for Pod {}
