//! ClusterRole: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules};

pub fn kind() -> Kind {
    Kind {
        creates_on_update: true,
        ..Kind::cluster_scoped("rbac.authorization.k8s.io/v1", "ClusterRole", Resource::CLUSTER_ROLES, ClusterRole)
    }
}

struct ClusterRole;

impl Rules for ClusterRole {}
