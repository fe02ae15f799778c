//! Has the provider run each Instance, and clears up after one that is deleted.

use std::sync::Arc;

use coracle_api::{ApiError, DeleteOptions, Reason, Result};
use coracle_cache::{Cache, Change};
use coracle_model::fleet::{Instance, InstanceGroup, InstancePhase};
use coracle_model::json::Json;
use coracle_model::views::{NodeState, Typed};
use coracle_model::{Object, Resource, Text};
use coracle_reconcile::{Context, Next, Queue, Recorder, together};
use serde_json::Value;

use crate::provider::Providers;

/// Keeps an Instance until its machine, its Node and its pods are gone.
pub const FINALIZER: &str = "coracle.dev/machine";

struct Instances {
    context: Context,
    providers: Arc<Providers>,
    events: Recorder,
}

pub fn start(context: &Context, providers: Arc<Providers>) {
    let queue = Queue::<Text>::default();
    let changed = queue.clone();
    context.cache.listen(&[Resource::INSTANCES, Resource::NODES, Resource::INSTANCE_GROUPS], move |cache, change| {
        match change.object.key.resource {
            Resource::INSTANCE_GROUPS if change.deleted || changes_faults(change) => {
                cache
                    .dependents(&change.object.meta.uid)
                    .iter()
                    .for_each(|instance| changed.add(instance.name().clone()));
            }
            Resource::NODES if change.deleted || change.previous.is_none() => changed.add(change.object.name().clone()),
            Resource::INSTANCES => changed.add(change.object.name().clone()),
            _ => {}
        }
    });
    let instances =
        Arc::new(Instances { context: context.clone(), providers, events: context.recorder("instance-controller") });
    context.run("instances", queue, move |name| instances.clone().reconcile(name));
}

fn changes_faults(change: &Change) -> bool {
    let faults = |group: &Object| group.view::<InstanceGroup>().spec.faults;
    change.previous.as_ref().is_some_and(|previous| faults(previous) != faults(&change.object))
}

/// A Node of the same name that someone else has made is not the instance's.
pub fn node_of(cache: &Cache, instance: &Typed<Instance>) -> Option<Typed<NodeState>> {
    cache.get::<NodeState>("", instance.name()).filter(|node| node.spec.provider_id == instance.spec.provider_id)
}

impl Instances {
    async fn reconcile(self: Arc<Self>, name: Text) -> Result<Next> {
        let Context { cache, client, .. } = &self.context;
        let Some(instance) = cache.get::<Instance>("", &name) else { return Ok(Next::OnChange) };
        let is_running = instance.status.phase == InstancePhase::Running;
        let has_lost_node = is_running && node_of(cache, &instance).is_none();
        if instance.meta().is_terminating() {
            self.retire(&instance).await?;
        } else if has_lost_node || has_lost_group(cache, &instance.object) {
            client.delete(&instance.object).await?;
        } else if !instance.meta().has_finalizer(FINALIZER) {
            client.edit(&instance.object, |instance| set_finalizer(instance, true)).await?;
        } else {
            let tell = |error: &ApiError| self.events.warning(&instance.object, "FailedStart", error.to_string());
            let next = self.providers.run(&instance).await.inspect_err(tell)?;
            if !is_running && node_of(cache, &instance).is_some() {
                client.edit_status(&instance.object, |instance| instance.at("status").set("phase", "Running")).await?;
            }
            return Ok(next);
        }
        Ok(Next::OnChange)
    }

    async fn retire(&self, instance: &Typed<Instance>) -> Result<()> {
        let Context { cache, client, .. } = &self.context;
        self.providers.terminate(instance).await?;
        if let Some(node) = node_of(cache, instance) {
            client.delete(&node.object).await?;
        }
        let is_foreign = cache
            .get::<NodeState>("", instance.name())
            .is_some_and(|node| node.spec.provider_id != instance.spec.provider_id);
        if !is_foreign {
            // No agent is left to see its pods through their grace periods.
            let pods = cache.pods_on(instance.name()).into_iter().map(|pod| pod.object);
            let lease = cache.object(&Resource::LEASES.key("kube-node-lease", instance.name().clone()));
            let outcomes = together(pods.chain(lease).map(|remnant| self.remove(remnant))).await;
            let went_meanwhile = |reason| matches!(reason, Reason::NotFound | Reason::Conflict);
            outcomes
                .into_iter()
                .filter_map(Result::err)
                .find(|error| !went_meanwhile(error.reason))
                .map_or(Ok(()), Err)?;
        }
        client.edit(&instance.object, |instance| set_finalizer(instance, false)).await.map(drop)
    }

    async fn remove(&self, remnant: Arc<Object>) -> Result<()> {
        let at_once = DeleteOptions { grace_period_seconds: Some(0), ..DeleteOptions::default() };
        self.context.client.delete_with(&remnant, at_once).await.map(drop)
    }
}

fn has_lost_group(cache: &Cache, instance: &Object) -> bool {
    instance.meta.controller().filter(|owner| owner.kind == "InstanceGroup").is_some_and(|owner| {
        cache
            .object(&Resource::INSTANCE_GROUPS.key("", owner.name.clone()))
            .is_none_or(|group| group.meta.uid != owner.uid)
    })
}

fn set_finalizer(instance: &mut Value, is_wanted: bool) {
    let others = instance["metadata"]["finalizers"].items().iter().filter(|name| *name != FINALIZER).cloned();
    let finalizers: Value = others.chain(is_wanted.then(|| FINALIZER.into())).collect();
    instance.at("metadata").set("finalizers", finalizers);
}
