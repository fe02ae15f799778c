//! The `resize` subresource, which changes the CPU and memory of a running pod's containers.

use coracle_model::json::Json;
use serde_json::Value;

use super::{STARTUP_CONTAINERS, annotations, is_sidecar, totals};
use crate::kinds::equivalence::equivalent;
use crate::validation::Field;

const ONLY_CPU_AND_MEMORY: &str = "only cpu and memory resources are mutable";

/// The spec `old` with the resources of `asked`. Containers that do not line up are kept, for validation to refuse.
pub fn applied(asked: &Value, old: &Value) -> Value {
    let mut spec = old.clone();
    for list in STARTUP_CONTAINERS {
        if !names(&asked[list]).eq(names(&old[list])) {
            spec.set(list, asked[list].clone());
        }
        for (container, asked) in spec.items_at(list).iter_mut().zip(asked[list].items()) {
            ["resources", "resizePolicy"].iter().for_each(|member| container.set(member, asked[member].clone()));
        }
    }
    spec
}

fn names(containers: &Value) -> impl Iterator<Item = &Value> {
    containers.items().iter().map(|container| &container["name"])
}

pub fn validate(pod: Field, old: &Value) {
    let spec = pod.get("spec");
    if annotations::is_mirror(&old["metadata"]) {
        return pod.nowhere().key("").forbidden("static pods cannot be resized");
    } else if spec["os"]["name"] == "windows" {
        return pod.nowhere().key("").forbidden("windows pods cannot be resized");
    } else if !spec["resources"].is_null() {
        return spec.forbidden("pods with pod-level resources cannot be resized");
    }
    let class = &old["status"]["qosClass"];
    if class != totals::qos_class(&spec) {
        spec.invalid_value(class.clone(), "Pod QOS Class may not change as a result of resizing");
    }
    let running = old["status"]["containerStatuses"].items().iter().find(|it| !it["state"]["running"].is_null());
    if running.is_some_and(|container| container["resources"].is_null()) {
        spec.forbidden("Pod running on node without support for resize");
    }
    let errors_before = spec.error_count();
    STARTUP_CONTAINERS.into_iter().for_each(|list| must_line_up(spec.get(list), &old["spec"][list], list));
    if spec.error_count() > errors_before {
        return;
    }
    for list in STARTUP_CONTAINERS {
        for (container, old) in spec.get(list).each().zip(old["spec"][list].items()) {
            if container["resizePolicy"] != old["resizePolicy"] {
                spec.forbidden(ONLY_CPU_AND_MEMORY);
            }
            if list == "containers" || is_sidecar(old) {
                validate_container(spec, container.get("resources"), &old["resources"]);
            } else if !equivalent(&container["resources"], &old["resources"]) {
                spec.forbidden("resources for non-sidecar init containers are immutable");
            }
        }
    }
}

fn must_line_up(containers: Field, old: &Value, noun: &str) {
    if containers.items().len() != old.items().len() {
        return containers.forbidden(format_args!("{noun} may not be added or removed on resize"));
    }
    for (container, _) in containers.each().zip(names(old)).filter(|(container, name)| container["name"] != **name) {
        container.get("name").forbidden(format_args!("{noun} may not be renamed or reordered on resize"));
    }
}

fn validate_container(spec: Field, resources: Field, old: &Value) {
    let (mut fixed, mut old_fixed) = (resources.value.clone(), old.clone());
    for side in ["requests", "limits"] {
        if old[side].members().any(|(name, _)| resources[side][name].is_null()) {
            resources.get(side).forbidden(format_args!("resource {side} cannot be removed"));
        }
        for name in ["cpu", "memory"] {
            fixed.at(side).set(name, "0");
            old_fixed.at(side).set(name, "0");
        }
    }
    if !equivalent(&fixed, &old_fixed) {
        spec.forbidden(ONLY_CPU_AND_MEMORY);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kind::Subresource;
    use crate::kinds::pod::tests::created;

    #[test]
    fn only_cpu_and_memory_are_resized() {
        let requesting = |name: &str| {
            let container = json!({"name": "main", "image": "app", "resources": {"requests": {"cpu": "1"}}});
            let grow = |pod: &mut Value| pod["spec"]["containers"][0]["resources"]["requests"].set(name, "2");
            created(json!({"containers": [container]})).update_part(Subresource::Resize, grow).blamed
        };
        assert_eq!(requesting("cpu"), [""; 0]);
        assert_eq!(requesting("ephemeral-storage"), ["spec Forbidden"]);
    }
}
