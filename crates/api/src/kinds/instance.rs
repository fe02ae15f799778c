//! Instance: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules, Subresource};

pub fn kind() -> Kind {
    Kind {
        subresources: vec![Subresource::Status],
        has_generation: true,
        ..Kind::cluster_scoped("coracle.dev/v1alpha1", "Instance", Resource::INSTANCES, Instance)
    }
}

struct Instance;

impl Rules for Instance {}
