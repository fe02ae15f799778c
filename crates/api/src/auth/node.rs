//! What a kubelet may do: the node's own business, and reading what its pods use.

use coracle_cache::Cache;
use coracle_model::json::Json;
use coracle_model::views::PodState;
use coracle_model::{Key, Resource};
use serde_json::Value;

use super::{ResourceAction, User};

const CLAIMS: Resource = Resource::new("persistentvolumeclaims");

/// What every node may do: group, resource, verbs.
const FREE: &[(&str, &str, &[&str])] = &[
    ("", "nodes", &["create", "update", "patch"]),
    ("", "nodes/status", &["update", "patch"]),
    ("", "pods", &["create", "delete"]),
    ("", "pods/status", &["update", "patch"]),
    ("", "pods/eviction", &["create"]),
    ("", "events", &["create", "update", "patch"]),
    ("", "services", &["get", "list", "watch"]),
    ("", "endpoints", &["get"]),
    ("authentication.k8s.io", "tokenreviews", &["create"]),
    ("authorization.k8s.io", "subjectaccessreviews", &["create"]),
    ("authorization.k8s.io", "localsubjectaccessreviews", &["create"]),
    ("certificates.k8s.io", "certificatesigningrequests", &["create", "get", "list", "watch"]),
    ("node.k8s.io", "runtimeclasses", &["get", "list", "watch"]),
    ("storage.k8s.io", "csidrivers", &["get", "list", "watch"]),
];

pub fn allows(cache: &Cache, user: &User, action: ResourceAction) -> bool {
    let Some(node) =
        user.name.strip_prefix("system:node:").filter(|node| !node.is_empty() && user.is_in("system:nodes"))
    else {
        return false;
    };
    let ResourceAction { verb, group, namespace, name, .. } = action;
    let (resource, reads) = (action.full_resource(), matches!(verb, "get" | "list" | "watch"));
    let pods = |namespace: &str| {
        let mut pods = cache.pods_on(node);
        pods.retain(|pod| namespace.is_empty() || pod.key().namespace == namespace);
        pods.into_iter().map(|pod| (pod.object.to_value(), pod))
    };
    let is_used = |used: Resource| !namespace.is_empty() && pods(namespace).any(|(pod, _)| uses(&pod, used, name));
    let stored = |key: Key| cache.object(&key).map(|object| object.to_value()).unwrap_or_default();
    match (group, resource.as_str()) {
        ("", "nodes") if reads => name == node,
        ("", "pods") if reads => {
            action.node_name == node || cache.get::<PodState>(namespace, name).is_some_and(|it| it.node_name == node)
        }
        ("", "secrets") => reads && is_used(Resource::SECRETS),
        ("", "configmaps") => reads && is_used(Resource::CONFIG_MAPS),
        ("", "serviceaccounts") => verb == "get" && is_used(Resource::SERVICE_ACCOUNTS),
        ("", "serviceaccounts/token") => verb == "create" && is_used(Resource::SERVICE_ACCOUNTS),
        ("", "persistentvolumeclaims") => verb == "get" && is_used(CLAIMS),
        ("", "persistentvolumeclaims/status") => matches!(verb, "update" | "patch") && is_used(CLAIMS),
        ("", "persistentvolumes") if verb == "get" => {
            let claim = &stored(Resource::new("persistentvolumes").key("", name))["spec"]["claimRef"];
            !claim.is_null() && pods(claim["namespace"].text()).any(|(pod, _)| uses(&pod, CLAIMS, claim["name"].text()))
        }
        ("storage.k8s.io", "volumeattachments") => {
            verb == "get" && stored(Resource::VOLUME_ATTACHMENTS.key("", name))["spec"]["nodeName"] == node
        }
        ("coordination.k8s.io", "leases") if namespace != "kube-node-lease" => false,
        ("coordination.k8s.io", "leases") | ("storage.k8s.io", "csinodes") => {
            verb == "create" || (name == node && matches!(verb, "get" | "update" | "patch" | "delete"))
        }
        _ => FREE.iter().any(|free| (free.0, free.1) == (group, &resource) && free.2.contains(&verb)),
    }
}

/// Whether the pod refers to this object of its namespace.
fn uses(pod: &Value, resource: Resource, name: &str) -> bool {
    // The members that hold a reference, wherever in the spec they are.
    let holders: &[&str] = match resource {
        Resource::SECRETS => &["secret", "secretRef", "secretKeyRef", "nodePublishSecretRef", "imagePullSecrets"],
        Resource::CONFIG_MAPS => &["configMap", "configMapRef", "configMapKeyRef"],
        CLAIMS => &["persistentVolumeClaim"],
        _ => return pod["spec"]["serviceAccountName"] == name,
    };
    let is_ephemeral_claim = |volume: &Value| {
        !volume["ephemeral"].is_null()
            && format!("{}-{}", pod["metadata"]["name"].text(), volume["name"].text()) == name
    };
    refers(&pod["spec"], false, holders, name)
        || (resource == CLAIMS && pod["spec"]["volumes"].items().iter().any(is_ephemeral_claim))
}

fn refers(value: &Value, is_reference: bool, holders: &[&str], name: &str) -> bool {
    (is_reference && ["name", "secretName", "claimName"].iter().any(|member| value[member] == name))
        || value.items().iter().any(|item| refers(item, is_reference, holders, name))
        || value.members().any(|(member, inner)| refers(inner, holders.contains(&member.as_str()), holders, name))
}
