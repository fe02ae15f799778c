//! Lease: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules};

pub fn kind() -> Kind {
    Kind {
        creates_on_update: true,
        allows_blind_update: false,
        ..Kind::namespaced("coordination.k8s.io/v1", "Lease", Resource::LEASES, Lease)
    }
}

struct Lease;

impl Rules for Lease {}
