//! PodDisruptionBudget: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules, Subresource};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["pdb".into()],
        subresources: vec![Subresource::Status],
        has_generation: true,
        allows_blind_update: false,
        ..Kind::namespaced("policy/v1", "PodDisruptionBudget", Resource::DISRUPTION_BUDGETS, PodDisruptionBudget)
    }
}

struct PodDisruptionBudget;

impl Rules for PodDisruptionBudget {}
