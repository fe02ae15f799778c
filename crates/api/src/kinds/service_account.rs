//! ServiceAccount: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules, Subresource};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["sa".into()],
        subresources: vec![Subresource::Token],
        returns_deleted: true,
        ..Kind::namespaced("v1", "ServiceAccount", Resource::SERVICE_ACCOUNTS, ServiceAccount)
    }
}

struct ServiceAccount;

impl Rules for ServiceAccount {}
