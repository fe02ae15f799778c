//! RoleBinding: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules};

pub fn kind() -> Kind {
    Kind {
        creates_on_update: true,
        ..Kind::namespaced("rbac.authorization.k8s.io/v1", "RoleBinding", Resource::ROLE_BINDINGS, RoleBinding)
    }
}

struct RoleBinding;

impl Rules for RoleBinding {}
