//! Cluster: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules};

pub fn kind() -> Kind {
    Kind {
        has_generation: true,
        ..Kind::cluster_scoped("coracle.dev/v1alpha1", "Cluster", Resource::CLUSTERS, Cluster)
    }
}

struct Cluster;

impl Rules for Cluster {}
