//! PriorityClass: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["pc".into()],
        has_generation: true,
        ..Kind::cluster_scoped("scheduling.k8s.io/v1", "PriorityClass", Resource::PRIORITY_CLASSES, PriorityClass)
    }
}

struct PriorityClass;

impl Rules for PriorityClass {}
