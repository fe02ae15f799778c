//! What a real cluster acts on, and this one only stores. Creating it says so.

use coracle_api::{Api, Caveat};
use coracle_model::Resource;
use coracle_model::fleet::{InstanceGroup, LOCAL};

const NO_DEVICES: &str = "coracle does not allocate devices, and runs pods without them";

pub const STORED_ONLY: &[Caveat] = &[
    Caveat {
        resource: Resource::NETWORK_POLICIES,
        field: "",
        warning: "the policy is enforced on local nodes alone: simulated pods have no network",
        holds: |api| !is_all_local(api),
    },
    whole("resourceclaims.resource.k8s.io", NO_DEVICES),
    whole("resourceclaimtemplates.resource.k8s.io", NO_DEVICES),
    Caveat { resource: Resource::PODS, field: "/spec/resourceClaims", warning: NO_DEVICES, holds: |_| true },
];

const fn whole(resource: &'static str, warning: &'static str) -> Caveat {
    Caveat { resource: Resource::new(resource), field: "", warning, holds: |_| true }
}

fn is_all_local(api: &Api) -> bool {
    let groups = api.cache().list::<InstanceGroup>("");
    !groups.is_empty() && groups.iter().all(|group| group.spec.machine.provider == LOCAL)
}
