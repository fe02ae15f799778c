//! Namespace: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules, Subresource};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ns".into()],
        verbs: &["create", "delete", "get", "list", "patch", "update", "watch"],
        subresources: vec![Subresource::Finalize, Subresource::Status],
        returns_deleted: true,
        ..Kind::cluster_scoped("v1", "Namespace", Resource::NAMESPACES, Namespace)
    }
}

struct Namespace;

impl Rules for Namespace {}
