//! The object whose template makes a pod.

use coracle_model::{Key, Object, OwnerReference, Resource};

use crate::Snapshot;

pub const TEMPLATE_HASH: &str = "pod-template-hash";

pub fn key_of(snapshot: &Snapshot, namespace: &str, owner: &OwnerReference) -> Key {
    let group = owner.api_version.rsplit_once('/').map_or("", |(group, _)| group);
    let known = snapshot.kinds().iter().find(|kind| kind.name == owner.kind && kind.resource.group() == group);
    match known {
        Some(kind) => kind.resource.key(if kind.namespaced { namespace } else { "" }, owner.name.clone()),
        // kubectl takes a kind for its plural.
        None => {
            Resource::intern(format!("{}.{group}", owner.kind).trim_end_matches('.')).key(namespace, owner.name.clone())
        }
    }
}

/// An object that was written by hand may have no UID, and a reference to it none.
pub fn refers_to(reference: &OwnerReference, owner: &Object) -> bool {
    let is_namesake = reference.kind == owner.kind && reference.name == *owner.name();
    is_namesake && (reference.uid == owner.meta.uid || reference.uid.is_empty() || owner.meta.uid.is_empty())
}

/// Its controller, or the one behind its ReplicaSet. A pod with neither, or with a node for it, stands for itself.
pub fn family_of(snapshot: &Snapshot, pod: &Object) -> Key {
    let Some(controller) = pod.meta.controller().filter(|it| it.kind != "Node") else { return pod.key.clone() };
    let key = key_of(snapshot, pod.namespace(), controller);
    if key.resource != Resource::REPLICA_SETS {
        return key;
    }
    let behind = match snapshot.object(&key) {
        Some(set) => set.meta.controller().map(|owner| key_of(snapshot, pod.namespace(), owner)),
        // Only a Deployment names its sets so.
        None => pod.meta.labels.get(TEMPLATE_HASH).and_then(|hash| {
            let name = key.name.strip_suffix(hash.as_str())?.strip_suffix('-')?;
            Some(Resource::DEPLOYMENTS.key(pod.namespace().clone(), name))
        }),
    };
    behind.unwrap_or(key)
}

/// Where `path` of a pod is written in the object that makes it.
pub fn field(family: &Key, path: &str) -> String {
    let is_templated = family.resource == Resource::JOBS || super::workloads::REPLICATED.contains(&family.resource);
    format!("{}{path}", if is_templated { "spec.template." } else { "" })
}
