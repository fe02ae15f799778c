//! When nodes tell the node controller directly that they are alive, and spare their Leases a write.

use std::time::Duration;

use coracle_controllers::Pulses;
use coracle_fleet::Stethoscope;
use coracle_model::World;

/// Every node beats within this time, so an advance of the clock leaves each Lease fresh.
const LAST_STRETCH: Duration = Duration::from_secs(10);

pub fn between(world: &World, pulses: Pulses, leases_are_read: bool) -> Stethoscope {
    let world = world.clone();
    Box::new(move |node, due, now| {
        let suffices = !leases_are_read || world.time_to_skip() > LAST_STRETCH;
        if suffices {
            pulses.hear(node, due, now);
        }
        suffices
    })
}
