//! Deployment: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules, Subresource};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["deploy".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Scale, Subresource::Status],
        has_generation: true,
        ..Kind::namespaced("apps/v1", "Deployment", Resource::DEPLOYMENTS, Deployment)
    }
}

struct Deployment;

impl Rules for Deployment {}
