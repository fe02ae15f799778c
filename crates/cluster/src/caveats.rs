//! What a real cluster acts on, and this one only stores. Creating it says so.

use coracle_api::Caveat;
use coracle_model::Resource;

const NO_DEVICES: &str = "coracle does not allocate devices, and runs pods without them";

pub const STORED_ONLY: &[Caveat] = &[
    whole(
        "networkpolicies.networking.k8s.io",
        "the policy is enforced on local nodes alone: simulated pods have no network",
    ),
    whole("resourceclaims.resource.k8s.io", NO_DEVICES),
    whole("resourceclaimtemplates.resource.k8s.io", NO_DEVICES),
    Caveat { resource: Resource::PODS, field: "/spec/resourceClaims", warning: NO_DEVICES },
];

const fn whole(resource: &'static str, warning: &'static str) -> Caveat {
    Caveat { resource: Resource::new(resource), field: "", warning }
}
