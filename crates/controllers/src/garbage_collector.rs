//! Deletes objects whose owners have gone, and carries out foreground and orphaning deletions.

use std::sync::Arc;

use coracle_api::{DeleteOptions, Preconditions, Propagation, Result, unless_gone};
use coracle_cache::{Cache, Change};
use coracle_model::json::Json;
use coracle_model::{Key, Object, OwnerReference, Text};
use coracle_reconcile::{Context, Next, Queue, Recorder};
use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::family::remove_owners;
use crate::writes::write_all;

pub fn start(context: &Context) {
    let queue = Queue::default();
    let mut listener = Listener { queue: queue.clone(), waiting: FxHashMap::default() };
    context.cache.listen(&[], move |cache, change| listener.hear(cache, change));
    let collector =
        Arc::new(Collector { context: context.clone(), events: context.recorder("garbage-collector-controller") });
    context.run("garbage collector", queue, move |job| collector.clone().reconcile(job));
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Job {
    Review(Key),
    /// The object has been given other owners, which may be in the wrong namespace.
    VetAndReview(Key),
}

fn awaits_dependents(object: &Object) -> bool {
    object.meta.is_terminating() && object.meta.has_finalizer(Propagation::FOREGROUND_FINALIZER)
}

fn orphans_dependents(object: &Object) -> bool {
    object.meta.is_terminating() && object.meta.has_finalizer(Propagation::ORPHAN_FINALIZER)
}

struct Listener {
    queue: Queue<Job>,
    /// The objects that await their dependents, by UID.
    waiting: FxHashMap<Text, Key>,
}

impl Listener {
    fn hear(&mut self, cache: &Cache, change: &Change) {
        let (object, before) = (&change.object, change.previous.as_deref());
        let began = |state: fn(&Object) -> bool| state(object) && !before.is_some_and(state);
        let former_owners = before.map_or(&[][..], |before| &before.meta.owner_references);
        let owners_changed = former_owners != &*object.meta.owner_references;
        if change.deleted {
            self.waiting.remove(&object.meta.uid);
        } else if owners_changed || began(awaits_dependents) || began(orphans_dependents) {
            let job = if owners_changed { Job::VetAndReview } else { Job::Review };
            self.queue.add(job(object.key.clone()));
            if awaits_dependents(object) {
                self.waiting.insert(object.meta.uid.clone(), object.key.clone());
            }
        }
        if change.deleted || began(awaits_dependents) {
            cache
                .dependents(&object.meta.uid)
                .iter()
                .for_each(|dependent| self.queue.add(Job::Review(dependent.key.clone())));
        }
        if change.deleted || owners_changed {
            let held_up = former_owners.iter().filter_map(|owner| self.waiting.get(&owner.uid));
            held_up.for_each(|owner| self.queue.add(Job::Review(owner.clone())));
        }
    }
}

/// What has become of an owner.
#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Present,
    /// It is being deleted in the foreground.
    Waiting,
    Gone,
}

struct Collector {
    context: Context,
    events: Recorder,
}

impl Collector {
    async fn reconcile(self: Arc<Self>, job: Job) -> Result<Next> {
        let (Job::Review(key) | Job::VetAndReview(key)) = &job;
        if let Some(object) = self.context.cache.object(key) {
            if matches!(job, Job::VetAndReview(_)) {
                object.meta.owner_references.iter().for_each(|owner| self.vet(&object, owner));
            }
            unless_gone(match object.meta.is_terminating() {
                true => self.finalize(&object).await,
                false => self.collect(&object).await,
            })?;
        }
        Ok(Next::OnChange)
    }

    /// Warns of an owner that exists, but in a namespace that is not the dependent's.
    fn vet(&self, dependent: &Arc<Object>, reference: &OwnerReference) {
        if matches!(self.standing(dependent, reference), Some(Standing::Present | Standing::Waiting)) {
            return;
        }
        let OwnerReference { api_version, kind, name, uid, .. } = reference;
        let catalog = self.context.client.api().catalog();
        let all = catalog.by_type(api_version, kind).map(|kind| self.context.cache.objects(kind.resource, ""));
        let namespace = dependent.namespace();
        if all.iter().flatten().any(|owner| owner.meta.uid == *uid && owner.namespace() != namespace) {
            let owner = format!("{api_version}/{kind}, namespace: {namespace}, name: {name}, uid: {uid}");
            let message = format!("ownerRef [{owner}] does not exist in namespace {namespace:?}");
            self.events.warning(dependent, "OwnerRefInvalidNamespace", message);
        }
    }

    async fn finalize(&self, owner: &Object) -> Result<()> {
        let (Context { cache, client, .. }, uid) = (&self.context, &owner.meta.uid);
        let blocks = |dependent: &Arc<Object>| {
            dependent.meta.owner_references.iter().any(|it| it.uid == *uid && it.block_owner_deletion)
        };
        let finalizer = if orphans_dependents(owner) {
            let release = |dependent: &mut Value| remove_owners(dependent, |owner| owner == uid);
            write_all(cache.dependents(uid).iter().map(|dependent| client.edit(dependent, release))).await?;
            Propagation::ORPHAN_FINALIZER
        } else if awaits_dependents(owner) && !cache.dependents(uid).iter().any(blocks) {
            Propagation::FOREGROUND_FINALIZER
        } else {
            return Ok(());
        };
        let lift = |owner: &mut Value| {
            if let Some(Value::Array(finalizers)) = owner.at("metadata").get_mut("finalizers") {
                finalizers.retain(|name| name != finalizer);
            }
        };
        client.edit(owner, lift).await.map(drop)
    }

    async fn collect(&self, object: &Arc<Object>) -> Result<()> {
        let Context { cache, client, .. } = &self.context;
        let owners = object.meta.owner_references.iter().map(|owner| Some((&owner.uid, self.standing(object, owner)?)));
        let Some(owners) = owners.collect::<Option<Vec<_>>>() else { return Ok(()) };
        let has = |standing| owners.iter().any(|owner| owner.1 == standing);
        if !has(Standing::Waiting) && !has(Standing::Gone) {
            return Ok(());
        }
        if has(Standing::Present) {
            let is_leaving = |uid: &str| owners.iter().any(|owner| owner.0 == uid && owner.1 != Standing::Present);
            return client.edit(object, |object| remove_owners(object, is_leaving)).await.map(drop);
        }
        let dependents = cache.dependents(&object.meta.uid);
        let mut revision = object.revision;
        let policy = if has(Standing::Waiting) && !dependents.is_empty() {
            // It may be in a ring of owners, each of which would wait for the next.
            if dependents.iter().any(|dependent| awaits_dependents(dependent)) {
                revision = client.edit(object, unblock_owners).await?.revision;
            }
            Propagation::Foreground
        } else if object.meta.has_finalizer(Propagation::ORPHAN_FINALIZER) {
            Propagation::Orphan
        } else if object.meta.has_finalizer(Propagation::FOREGROUND_FINALIZER) {
            Propagation::Foreground
        } else {
            Propagation::Background
        };
        // It must not go if it has been orphaned or adopted since it was read.
        let preconditions = Some(Preconditions { uid: None, resource_version: Some(revision.to_string().into()) });
        let options = DeleteOptions { propagation_policy: Some(policy), preconditions, ..DeleteOptions::default() };
        client.delete_with(object, options).await.map(drop)
    }

    /// `None` where the owner cannot be looked up: its kind is not served, or has namespaces and the dependent none.
    fn standing(&self, dependent: &Object, reference: &OwnerReference) -> Option<Standing> {
        let catalog = self.context.client.api().catalog();
        let kind = catalog.by_type(&reference.api_version, &reference.kind)?;
        let namespace =
            if kind.namespaced { Some(dependent.namespace().as_str()).filter(|it| !it.is_empty())? } else { "" };
        let owner = self.context.cache.object(&kind.resource.key(namespace, reference.name.clone()));
        Some(match owner.filter(|owner| owner.meta.uid == reference.uid) {
            Some(owner) if awaits_dependents(&owner) => Standing::Waiting,
            Some(_) => Standing::Present,
            None if self.context.cache.imported().is_some_and(|it| it.absent_owners.contains(&reference.uid)) => {
                Standing::Present
            }
            None => Standing::Gone,
        })
    }
}

fn unblock_owners(object: &mut Value) {
    let references = object.at("metadata").items_at("ownerReferences").iter_mut();
    references.filter(|it| it["blockOwnerDeletion"].is_true()).for_each(|it| it.set("blockOwnerDeletion", false));
}

#[cfg(test)]
mod tests {
    use coracle_model::Resource;
    use serde_json::json;

    use super::*;
    use crate::trial::{Trial, workload};

    fn owned_by(owners: &[&Arc<Object>]) -> Value {
        let reference = |owner: &&Arc<Object>| OwnerReference { controller: false, ..owner.as_controller() };
        json!({"metadata": {"ownerReferences": owners.iter().map(reference).collect::<Vec<_>>()}})
    }

    async fn map(trial: &Trial, name: &str, owners: &[&Arc<Object>]) -> Arc<Object> {
        let map = trial.create(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}")).await;
        trial.edit(&map, owned_by(owners)).await;
        map
    }

    #[tokio::test]
    async fn a_dependent_goes_with_the_last_of_its_owners() {
        let trial = Trial::new().await;
        let (first, second) = (map(&trial, "first", &[]).await, map(&trial, "second", &[]).await);
        let child = map(&trial, "child", &[&first, &second]).await;
        let grandchild = map(&trial, "grandchild", &[&child]).await;
        trial.delete(&first).await;
        assert_eq!(trial.current(&child).meta.owner_references.len(), 1);
        trial.delete(&second).await;
        assert!(!trial.exists(&child) && !trial.exists(&grandchild));
    }

    #[tokio::test]
    async fn a_foreground_deletion_waits_for_the_pods() {
        let trial = Trial::new().await;
        let deployment = trial.create(&workload("Deployment", "replicas: 2")).await;
        trial.run_pods().await;
        trial.delete_by(&deployment, Propagation::Foreground).await;
        assert!(trial.exists(&deployment) && trial.pods().iter().all(|pod| !pod.is_active()));
        trial.run_pods().await;
        assert!(!trial.exists(&deployment) && trial.cache.objects(Resource::REPLICA_SETS, "").is_empty());
    }

    #[tokio::test]
    async fn an_orphaning_deletion_leaves_the_pods_to_the_next_owner() {
        let trial = Trial::new().await;
        let set = trial.create(&workload("ReplicaSet", "replicas: 2")).await;
        let names = trial.pod_names();
        trial.delete_by(&set, Propagation::Orphan).await;
        assert!(!trial.exists(&set) && trial.pods().iter().all(|pod| pod.meta().owner_references.is_empty()));
        trial.create(&workload("ReplicaSet", "replicas: 2")).await;
        assert_eq!(trial.pod_names(), names);
    }

    #[tokio::test]
    async fn a_ring_of_owners_does_not_stall_a_foreground_deletion() {
        let trial = Trial::new().await;
        let first = map(&trial, "first", &[]).await;
        let second = map(&trial, "second", &[&first]).await;
        trial.edit(&first, owned_by(&[&second])).await;
        trial.delete_by(&first, Propagation::Foreground).await;
        assert!(!trial.exists(&first) && !trial.exists(&second));
    }

    #[tokio::test]
    async fn an_owner_that_cannot_be_looked_up_keeps_its_dependent() {
        let trial = Trial::new().await;
        let child = map(&trial, "child", &[]).await;
        let owner = json!({"apiVersion": "example.com/v1", "kind": "Widget", "name": "w", "uid": "1"});
        trial.edit(&child, json!({"metadata": {"ownerReferences": [owner]}})).await;
        let (node, owner) = (trial.create_node("a").await, map(&trial, "owner", &[]).await);
        trial.edit(&node, owned_by(&[&owner])).await;
        trial.delete(&owner).await;
        assert!(trial.exists(&child) && trial.exists(&node));
        assert!(trial.events(&node).iter().any(|event| event.starts_with("OwnerRefInvalidNamespace")));
    }
}
