//! Role: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules};

pub fn kind() -> Kind {
    Kind { creates_on_update: true, ..Kind::namespaced("rbac.authorization.k8s.io/v1", "Role", Resource::ROLES, Role) }
}

struct Role;

impl Rules for Role {}
