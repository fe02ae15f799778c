//! Keeps as many Instances as each group's target size, spread evenly over its zones.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::{Propagation, Result};
use coracle_cache::{Cache, Change};
use coracle_model::fleet::{self, GROUP_LABEL, GroupStatus, Instance, InstanceGroup, InstanceSpec};
use coracle_model::json::Json;
use coracle_model::views::{NodeState, Typed};
use coracle_model::{Object, Resource, Text};
use coracle_reconcile::{Context, Next, Queue, Recorder, together};
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use crate::instances::{self, node_of};
use crate::provider::Provider;
use crate::zones::NextZones;

struct Groups {
    context: Context,
    provider: Arc<dyn Provider>,
    events: Recorder,
}

pub fn start(context: &Context, provider: Arc<dyn Provider>) {
    let queue = Queue::<Text>::default();
    let changed = queue.clone();
    context.cache.listen(&[Resource::INSTANCE_GROUPS, Resource::INSTANCES, Resource::NODES], move |cache, change| {
        group_affected_by(cache, change).into_iter().for_each(|group| changed.add(group));
    });
    let groups =
        Arc::new(Groups { context: context.clone(), provider, events: context.recorder("instance-group-controller") });
    context.run("instance groups", queue, move |name| groups.clone().reconcile(name));
}

fn group_affected_by(cache: &Cache, change: &Change) -> Option<Text> {
    let object = &change.object;
    let is_ready = |node: Option<&Arc<Object>>| node.is_some_and(|node| node.view::<NodeState>().is_ready());
    match object.key.resource {
        Resource::INSTANCE_GROUPS => Some(object.name().clone()),
        Resource::INSTANCES => Some(object.view::<Instance>().spec.instance_group.clone()),
        _ if is_ready(change.previous.as_ref()) == is_ready(change.current()) => None,
        _ => Some(cache.get::<Instance>("", object.name())?.spec.instance_group.clone()),
    }
}

/// The group's instances that are not on their way out.
pub fn members(cache: &Cache, group: &Object) -> Vec<Typed<Instance>> {
    let mut instances = cache.controlled_by::<Instance>(group);
    instances.retain(|instance| !instance.meta().is_terminating());
    instances
}

/// What the group would launch in this zone, but for its provider ID.
pub fn template(group: &Typed<InstanceGroup>, zone: Text) -> InstanceSpec {
    InstanceSpec {
        instance_group: group.name().clone(),
        zone,
        provider_id: Text::default(),
        machine: group.spec.machine.clone(),
    }
}

impl Groups {
    async fn reconcile(self: Arc<Self>, name: Text) -> Result<Next> {
        let cache = &self.context.cache;
        let Some(group) = cache.get::<InstanceGroup>("", &name) else { return Ok(Next::OnChange) };
        let present = members(cache, &group.object);
        let target = match group.meta() {
            meta if !meta.is_terminating() => group.spec.replicas,
            meta if meta.has_finalizer(Propagation::ORPHAN_FINALIZER) => present.len(),
            _ => 0,
        };
        let resized = match present.len().cmp(&target) {
            Ordering::Less => self.launch(&group, &present, target - present.len()).await,
            Ordering::Greater => self.dismiss(&group, &present, present.len() - target).await,
            Ordering::Equal => return self.report(&group, &present).await.map(|()| Next::OnChange),
        };
        // A group that cannot reach its size still says where it stands.
        self.report(&group, &members(cache, &group.object)).await?;
        resized.map(|()| Next::OnChange)
    }

    async fn dismiss(&self, group: &Typed<InstanceGroup>, present: &[Typed<Instance>], count: usize) -> Result<()> {
        let Context { cache, client, .. } = &self.context;
        let surplus = most_dispensable(cache, group, present, count);
        let outcomes = together(surplus.iter().map(|instance| client.delete(&instance.object))).await;
        outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?;
        self.events.normal(&group.object, "SuccessfulDelete", summary("Deleted", surplus.into_iter().map(Typed::name)));
        Ok(())
    }

    async fn launch(&self, group: &Typed<InstanceGroup>, present: &[Typed<Instance>], count: usize) -> Result<()> {
        let zones = NextZones::new(&group.spec.zones, present.iter().map(|instance| &instance.spec.zone));
        let names = self.free_names(group, present, count);
        let launches = names
            .iter()
            .zip(zones)
            .map(|(name, zone)| async move { self.context.client.create(self.manifest(group, name, zone)).await });
        if let Some(error) = together(launches).await.into_iter().find_map(Result::err) {
            self.events.warning(&group.object, "FailedCreate", format!("Error creating: {error}"));
            return Err(error);
        }
        self.events.normal(&group.object, "SuccessfulCreate", summary("Created", names.iter()));
        Ok(())
    }

    fn free_names(&self, group: &Typed<InstanceGroup>, present: &[Typed<Instance>], count: usize) -> Vec<Text> {
        let Context { cache, world, .. } = &self.context;
        // A stream that began again would give a replacement the name of the instance that it replaces.
        let latest = present.iter().map(|instance| instance.object.revision).fold(group.object.revision, u64::max);
        let mut chance = world.chance(&format!("instances of {} after {latest} at {}", group.name(), world.now()));
        let mut drawn = FxHashSet::default();
        let is_free = |name: &Text| {
            let is_unused = |resource: Resource| cache.object(&resource.key("", name.clone())).is_none();
            is_unused(Resource::INSTANCES) && is_unused(Resource::NODES) && drawn.insert(name.clone())
        };
        std::iter::repeat_with(|| format!("{}-{}", group.name(), chance.name_suffix()).into())
            .filter(is_free)
            .take(count)
            .collect()
    }

    fn manifest(&self, group: &Typed<InstanceGroup>, name: &str, zone: Text) -> Value {
        json!({
            "apiVersion": fleet::API_VERSION, "kind": "Instance",
            "metadata": {
                "name": name,
                "labels": {GROUP_LABEL: group.name()},
                "ownerReferences": [group.object.as_controller()],
                "finalizers": [instances::FINALIZER],
            },
            "spec": InstanceSpec { provider_id: self.provider.provider_id(name, &zone), ..template(group, zone) },
        })
    }

    async fn report(&self, group: &Typed<InstanceGroup>, present: &[Typed<Instance>]) -> Result<()> {
        let nodes = present.iter().filter_map(|instance| node_of(&self.context.cache, instance));
        let status = GroupStatus {
            observed_generation: group.meta().generation,
            replicas: present.len() as i64,
            ready_replicas: nodes.filter(|node| node.is_ready()).count() as i64,
        };
        if status != group.status {
            self.context.client.edit_status(&group.object, |group| group.set("status", json!(status))).await?;
        }
        Ok(())
    }
}

/// First those that serve nobody or are in a zone that the group has left, then from the fullest zone the emptiest.
fn most_dispensable<'a>(
    cache: &Cache,
    group: &InstanceGroup,
    present: &'a [Typed<Instance>],
    count: usize,
) -> Vec<&'a Typed<Instance>> {
    let worth = |instance: &Typed<Instance>| {
        let serves = node_of(cache, instance).is_some_and(|node| node.is_ready() && !node.spec.unschedulable);
        let pods = cache.pods_on(instance.name()).iter().filter(|pod| pod.is_active()).count();
        let standing = (serves, group.spec.zones.contains(&instance.spec.zone));
        (standing, pods, Reverse(instance.meta().creation_timestamp))
    };
    let mut ranked: Vec<_> = present.iter().map(|instance| (worth(instance), instance)).collect();
    ranked.sort_by_key(|(worth, _)| Reverse(*worth));
    // By the time an instance goes, its zone has only those that are worth more.
    let mut kept = BTreeMap::<&Text, usize>::new();
    let with_crowding = |((standing, pods, age), instance): (_, &'a Typed<Instance>)| {
        let neighbours = kept.entry(&instance.spec.zone).or_default();
        *neighbours += 1;
        ((standing, Reverse(*neighbours), pods, age), instance)
    };
    let mut ranked: Vec<_> = ranked.into_iter().map(with_crowding).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().take(count).map(|(_, instance)| instance).collect()
}

fn summary<'a>(verb: &str, mut names: impl ExactSizeIterator<Item = &'a Text>) -> String {
    match (names.len(), names.next()) {
        (1, Some(name)) => format!("{verb} instance: {name}"),
        (count, _) => format!("{verb} {count} instances"),
    }
}
