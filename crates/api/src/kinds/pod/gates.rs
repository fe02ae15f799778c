//! Discards the pod fields whose feature gates are off by default in Kubernetes 1.34.

use coracle_model::json::Json;
use rustc_hash::FxHashSet;
use serde_json::Value;

use super::status::STATUS_LISTS;
use super::{ALL_CONTAINERS, is_sidecar};

pub fn drop_from_spec(spec: &mut Value) {
    spec.remove("hostnameOverride");
    drop_image_volumes(spec);
    for volume in spec.items_at("volumes") {
        for source in volume.get_mut("projected").map_or(&mut [][..], |projected| projected.items_at("sources")) {
            source.remove("clusterTrustBundle");
            source.remove("podCertificate");
        }
    }
    for list in ALL_CONTAINERS {
        for container in spec.items_at(list) {
            if list != "initContainers" || !is_sidecar(container) {
                container.remove("restartPolicy");
            }
            drop_from_container(container);
        }
    }
}

/// The whole volume goes, and its mounts with it.
fn drop_image_volumes(spec: &mut Value) {
    let is_image = |volume: &Value| !volume["image"].is_null();
    let dropped: FxHashSet<_> =
        spec["volumes"].items().iter().filter(|it| is_image(it)).map(|it| it["name"].text().to_owned()).collect();
    if dropped.is_empty() {
        return;
    }
    remove_items(spec, "volumes", is_image);
    for list in ALL_CONTAINERS {
        for container in spec.items_at(list) {
            remove_items(container, "volumeMounts", |mount| dropped.contains(mount["name"].text()));
        }
    }
}

fn remove_items(holder: &mut Value, list: &str, is_unwanted: impl Fn(&Value) -> bool) {
    let kept: Vec<_> = holder.remove(list).items().iter().filter(|item| !is_unwanted(item)).cloned().collect();
    if !kept.is_empty() {
        holder.set(list, kept);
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
    for (list, _) in STATUS_LISTS {
        for container in status.items_at(list) {
            container.remove("allocatedResourcesStatus");
        }
    }
}
