//! What people trim from a report, and the scheduler's code cannot do without.

use std::sync::Arc;

use coracle_model::Object;
use coracle_model::json::Json;
use coracle_model::views::Typed;
use coracle_scheduler::storage::{BIND_COMPLETED, CLAIMS, Claim, Volume};

use crate::Snapshot;

/// Marks the claims that are bound by their phase or, if they have none, by their volume's word.
pub fn restore(snapshot: &mut Snapshot) {
    let is_bound = |claim: &Typed<Claim>| match claim.status.phase.as_str() {
        "" => snapshot.get::<Volume>("", &claim.spec.volume_name).is_some_and(|it| it.is_meant_for(&claim.object)),
        phase => phase == "Bound" && !claim.spec.volume_name.is_empty(),
    };
    for claim in Vec::from_iter(snapshot.list::<Claim>("").filter(|claim| !claim.is_bound() && is_bound(claim))) {
        let mut manifest = claim.object.to_value();
        manifest.at("metadata").at("annotations").set(BIND_COMPLETED, "yes");
        manifest.at("status").set("phase", "Bound");
        if let Ok(marked) = Object::new(CLAIMS, &manifest) {
            snapshot.insert(Arc::new(marked));
        }
    }
}
