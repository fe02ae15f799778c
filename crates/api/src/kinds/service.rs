//! Service: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules, Subresource};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["svc".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Status],
        creates_on_update: true,
        returns_deleted: true,
        ..Kind::namespaced("v1", "Service", Resource::SERVICES, Service)
    }
}

struct Service;

impl Rules for Service {}
