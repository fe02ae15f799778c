//! How many pods the controllers behind a budget's pods ask for.

use std::sync::Arc;

use coracle_api::kind::Subresource;
use coracle_model::{Object, OwnerReference};
use coracle_reconcile::Context;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use crate::pods::Pod;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Scalable {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: i64,
}

/// Each controller counts once, and a Deployment stands for its ReplicaSets. Pods without one count for nothing.
pub fn of_controllers(context: &Context, pods: &[Pod]) -> Result<i64, String> {
    let (mut seen, mut scales) = (FxHashSet::default(), FxHashMap::default());
    for pod in pods {
        let Some(reference) = pod.meta().controller().filter(|reference| seen.insert(&reference.uid)) else { continue };
        let namespace = &pod.key().namespace;
        let mut owner = find(context, namespace, reference)?;
        if let Some(deployment) =
            owner.as_ref().and_then(|owner| owner.meta.controller()).filter(|it| it.kind == "Deployment")
        {
            owner = find(context, namespace, deployment)?.or(owner);
        }
        let owner = owner.ok_or_else(|| format!("found no controllers for pod {:?}", pod.name()))?;
        scales.insert(owner.meta.uid.clone(), owner.view::<Scalable>().spec.replicas);
    }
    Ok(scales.values().sum())
}

fn find(context: &Context, namespace: &str, reference: &OwnerReference) -> Result<Option<Arc<Object>>, String> {
    let OwnerReference { api_version, kind, name, uid, .. } = reference;
    let catalog = context.client.api().catalog();
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let kind =
        catalog.by_type(api_version, kind).ok_or_else(|| format!("no matches for kind {kind:?} in group {group:?}"))?;
    if !kind.has(Subresource::Scale) {
        return Err(format!("{} does not implement the scale subresource", kind.resource));
    }
    Ok(context.cache.object(&kind.resource.key(namespace, name.clone())).filter(|owner| owner.meta.uid == *uid))
}
