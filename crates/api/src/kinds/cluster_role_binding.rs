//! ClusterRoleBinding: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules};

pub fn kind() -> Kind {
    Kind {
        creates_on_update: true,
        ..Kind::cluster_scoped(
            "rbac.authorization.k8s.io/v1",
            "ClusterRoleBinding",
            Resource::CLUSTER_ROLE_BINDINGS,
            ClusterRoleBinding,
        )
    }
}

struct ClusterRoleBinding;

impl Rules for ClusterRoleBinding {}
