//! What a pod spec gets where it says nothing.

use coracle_model::json::Json;
use serde_json::{Value, json};

use super::status::STATUS_LISTS;
use super::{ALL_CONTAINERS, LIFECYCLE_HOOKS, PROBES, STARTUP_CONTAINERS, image, totals};
use crate::kinds::resource_list;
use crate::kinds::storage::claim_spec;

/// Read and write for the owner, read for the rest.
const FILE_MODE: i64 = 0o644;
/// These once stood for init containers. Upstream discards them, lest an old kubelet obey them.
const RETIRED_ANNOTATIONS: [&str; 4] = [
    "pod.alpha.kubernetes.io/init-container-statuses",
    "pod.alpha.kubernetes.io/init-containers",
    "pod.beta.kubernetes.io/init-container-statuses",
    "pod.beta.kubernetes.io/init-containers",
];

/// The defaults of a pod itself, which are more than a template's.
pub fn pod(pod: &mut Value) {
    template(pod);
    let spec = pod.at("spec");
    spec.set_default("enableServiceLinks", true);
    if spec["terminationGracePeriodSeconds"].int() < 0 {
        spec.set("terminationGracePeriodSeconds", 1);
    }
    let on_host_network = spec["hostNetwork"].is_true();
    for list in STARTUP_CONTAINERS {
        for container in spec.items_at(list) {
            request_the_limits(container.at("resources"), |_| true);
            if on_host_network {
                container.items_at("ports").iter_mut().for_each(expose_on_host);
            }
        }
    }
    if !spec["resources"].is_null() {
        pod_level_resources(spec);
    }
    if let Some(status) = pod.get_mut("status") {
        pod_addresses(status);
        for (list, _) in STATUS_LISTS {
            for container in status.items_at(list) {
                within(container, "allocatedResources", resource_list::round);
                within(container, "resources", resource_list::round_requirements);
            }
        }
    }
}

pub fn template(template: &mut Value) {
    if let Some(metadata) = template.get_mut("metadata")
        && let Some(annotations) = metadata.get_mut("annotations")
    {
        RETIRED_ANNOTATIONS.iter().for_each(|key| drop(annotations.remove(key)));
        if annotations.is_zero() {
            metadata.remove("annotations");
        }
    }
    spec(template.at("spec"));
}

fn spec(spec: &mut Value) {
    if let Some(account) = spec.get("serviceAccountName").or(spec.get("serviceAccount")).cloned() {
        spec.set("serviceAccountName", account.clone());
        spec.set("serviceAccount", account);
    }
    spec.set_default("dnsPolicy", "ClusterFirst");
    spec.set_default("restartPolicy", "Always");
    spec.set_default("schedulerName", "default-scheduler");
    spec.set_default("securityContext", json!({}));
    spec.set_default("terminationGracePeriodSeconds", 30);
    within(spec, "overhead", resource_list::round);
    within(spec, "resources", resource_list::round_requirements);
    for list in ALL_CONTAINERS {
        spec.items_at(list).iter_mut().for_each(container);
    }
    spec.items_at("volumes").iter_mut().for_each(volume);
}

/// Edits a member where there is one.
fn within(parent: &mut Value, member: &str, edit: impl FnOnce(&mut Value)) {
    if let Some(value) = parent.get_mut(member).filter(|value| !value.is_null()) {
        edit(value);
    }
}

fn container(container: &mut Value) {
    if container["imagePullPolicy"].is_null() {
        let policy = if image::is_latest(container["image"].text()) { "Always" } else { "IfNotPresent" };
        container.set("imagePullPolicy", policy);
    }
    container.set_default("terminationMessagePath", "/dev/termination-log");
    container.set_default("terminationMessagePolicy", "File");
    container.items_at("ports").iter_mut().for_each(|port| port.set_default("protocol", "TCP"));
    container.items_at("env").iter_mut().for_each(|variable| within(variable, "valueFrom", field_reference));
    within(container, "resources", resource_list::round_requirements);
    PROBES.iter().for_each(|name| within(container, name, probe));
    within(container, "lifecycle", |hooks| LIFECYCLE_HOOKS.iter().for_each(|name| within(hooks, name, http_get)));
}

fn field_reference(source: &mut Value) {
    within(source, "fieldRef", |reference| reference.set_default("apiVersion", "v1"));
}

fn probe(probe: &mut Value) {
    for (member, value) in
        [("timeoutSeconds", 1), ("periodSeconds", 10), ("successThreshold", 1), ("failureThreshold", 3)]
    {
        probe.set_default(member, value);
    }
    within(probe, "grpc", |grpc| grpc.set_default("service", ""));
    http_get(probe);
}

fn http_get(handler: &mut Value) {
    within(handler, "httpGet", |action| {
        action.set_default("path", "/");
        action.set_default("scheme", "HTTP");
    });
}

fn volume(volume: &mut Value) {
    if volume.members().all(|(member, _)| member == "name") {
        volume.set("emptyDir", json!({}));
    }
    for source in ["configMap", "downwardAPI", "projected", "secret"] {
        within(volume, source, |files| files.set_default("defaultMode", FILE_MODE));
    }
    downward_files(volume);
    within(volume, "projected", |projected| {
        for source in projected.items_at("sources") {
            downward_files(source);
            within(source, "serviceAccountToken", |token| token.set_default("expirationSeconds", 3600));
        }
    });
    within(volume, "ephemeral", |source| {
        within(source, "volumeClaimTemplate", |claim| claim_spec::set_defaults(claim.at("spec")))
    });
    storage_source(volume);
}

fn downward_files(source: &mut Value) {
    within(source, "downwardAPI", |files| files.items_at("items").iter_mut().for_each(field_reference));
}

/// The sources that pods and persistent volumes have in common.
pub fn storage_source(volume: &mut Value) {
    within(volume, "hostPath", |source| source.set_default("type", ""));
    within(volume, "iscsi", |source| source.set_default("iscsiInterface", "default"));
    within(volume, "rbd", |source| {
        source.set_default("pool", "rbd");
        source.set_default("user", "admin");
        source.set_default("keyring", "/etc/ceph/keyring");
    });
    within(volume, "scaleIO", |source| {
        source.set_default("storageMode", "ThinProvisioned");
        source.set_default("fsType", "xfs");
    });
    within(volume, "azureDisk", |source| {
        source.set_absent("cachingMode", "ReadWrite");
        source.set_absent("fsType", "ext4");
        source.set_absent("kind", "Shared");
        source.set_absent("readOnly", false);
    });
}

fn request_the_limits(resources: &mut Value, applies: impl Fn(&str) -> bool) {
    let unrequested: Vec<_> = resources["limits"]
        .members()
        .filter(|(name, _)| applies(name) && resources["requests"][name].is_null())
        .map(|(name, limit)| (name.clone(), limit.clone()))
        .collect();
    unrequested.into_iter().for_each(|(name, limit)| resources.at("requests").set(&name, limit));
}

fn expose_on_host(port: &mut Value) {
    if port["containerPort"] != 0 {
        port.set_default("hostPort", port["containerPort"].clone());
    }
}

/// A pod with limits of its own requests what its containers do, or else those limits.
fn pod_level_resources(spec: &mut Value) {
    if spec["resources"].is_zero() {
        return;
    }
    let (limits, requests) = (totals::of_containers(spec, "limits"), totals::of_containers(spec, "requests"));
    let resources = spec.at("resources");
    for (name, total) in limits {
        if resource_list::is_huge_pages(&name) && resources["requests"][&name].is_null() {
            resources.at("limits").set_default(&name, total.to_string());
        }
    }
    if resources["limits"].is_zero() {
        return;
    }
    for (name, total) in requests {
        if name == "cpu" || name == "memory" {
            resources.at("requests").set_default(&name, total.to_string());
        }
    }
    request_the_limits(resources, resource_list::is_pod_level);
}

/// `podIP` is the first of `podIPs`, and wins where the two disagree.
fn pod_addresses(status: &mut Value) {
    let first = &status["podIPs"][0]["ip"];
    if status["podIP"].is_null() && !first.is_zero() {
        status.set("podIP", first.clone());
    } else if !status["podIP"].is_null() && status["podIP"] != *first {
        status.set("podIPs", json!([{"ip": status["podIP"]}]));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_requests_its_limits_but_a_template_does_not() {
        let written = json!({"spec": {"containers": [{"resources": {"limits": {"cpu": "1500u"}}}]}});
        let (mut as_pod, mut as_template) = (written.clone(), written);
        pod(&mut as_pod);
        template(&mut as_template);
        let resources = |object: &Value| object["spec"]["containers"][0]["resources"].clone();
        assert_eq!(resources(&as_pod), json!({"limits": {"cpu": "2m"}, "requests": {"cpu": "2m"}}));
        assert_eq!(resources(&as_template), json!({"limits": {"cpu": "2m"}}));
    }

    #[test]
    fn a_pod_with_its_own_limits_requests_what_its_containers_do() {
        let mut written = json!({"spec": {
            "resources": {"limits": {"cpu": "2", "memory": "1Gi"}},
            "containers": [{"resources": {"requests": {"cpu": "250m"}}}, {"resources": {"limits": {"cpu": "1"}}}],
        }});
        pod(&mut written);
        assert_eq!(written["spec"]["resources"]["requests"], json!({"cpu": "1250m", "memory": "1Gi"}));
    }

    #[test]
    fn the_single_pod_address_wins_over_the_list() {
        let mut status = json!({"podIP": "10.0.0.1", "podIPs": [{"ip": "10.0.0.2"}, {"ip": "::2"}]});
        pod_addresses(&mut status);
        assert_eq!(status, json!({"podIP": "10.0.0.1", "podIPs": [{"ip": "10.0.0.1"}]}));
    }
}
