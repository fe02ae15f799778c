//! Discards the pod fields whose feature gates are off by default in Kubernetes 1.34.

use coracle_model::json::Json;
use serde_json::Value;

use super::ALL_CONTAINERS;

pub fn drop_from_spec(spec: &mut Value) {
    spec.remove("hostnameOverride");
    for volume in spec.items_at("volumes") {
        volume.remove("image");
        for source in volume.get_mut("projected").map_or(&mut [][..], |projected| projected.items_at("sources")) {
            source.remove("clusterTrustBundle");
            source.remove("podCertificate");
        }
    }
    for list in ALL_CONTAINERS {
        spec.items_at(list).iter_mut().for_each(drop_from_container);
    }
}

fn drop_from_container(container: &mut Value) {
    container.remove("restartPolicyRules");
    for source in container.items_at("env").iter_mut().filter_map(|variable| variable.get_mut("valueFrom")) {
        source.remove("fileKeyRef");
    }
    if let Some(lifecycle) = container.get_mut("lifecycle")
        && !lifecycle.remove("stopSignal").is_null()
        && lifecycle.is_zero()
    {
        container.remove("lifecycle");
    }
}

pub fn drop_from_status(status: &mut Value) {
    status.remove("extendedResourceClaimStatus");
    for list in ["containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"] {
        for container in status.items_at(list) {
            container.remove("allocatedResourcesStatus");
        }
    }
}
