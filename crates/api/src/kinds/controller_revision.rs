//! ControllerRevision: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules};

pub fn kind() -> Kind {
    Kind::namespaced("apps/v1", "ControllerRevision", Resource::CONTROLLER_REVISIONS, ControllerRevision)
}

struct ControllerRevision;

impl Rules for ControllerRevision {}
