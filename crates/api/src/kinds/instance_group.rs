//! InstanceGroup: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules, Subresource};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ig".into()],
        subresources: vec![Subresource::Scale, Subresource::Status],
        has_generation: true,
        ..Kind::cluster_scoped("coracle.dev/v1alpha1", "InstanceGroup", Resource::INSTANCE_GROUPS, InstanceGroup)
    }
}

struct InstanceGroup;

impl Rules for InstanceGroup {}
