//! Keeps as many Instances as each group's target size, spread over its zones and made from its current template.

mod ranking;
mod status;
mod step;

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::{Propagation, Result};
use coracle_cache::{Cache, Change};
use coracle_model::fleet::{self, DrainReason, GROUP_LABEL, Instance, InstanceGroup, InstanceSpec};
use coracle_model::json::Json;
use coracle_model::views::{NodeState, Typed};
use coracle_model::{Object, Resource, Text};
use coracle_reconcile::{Context, Next, Queue, Recorder, together};
use rustc_hash::FxHashSet;
use serde_json::{Value, json};
pub use status::shortage_of;
use step::Step;

use crate::instances::{self, node_of};
use crate::provider::{self, Providers, Shortage};
use crate::reporter::Reporter;
use crate::{drain, repairs};

struct Groups {
    context: Context,
    providers: Arc<Providers>,
    events: Recorder,
    reporter: Arc<Reporter>,
}

/// An Instance of a group that has not been deleted.
pub struct Member {
    pub instance: Typed<Instance>,
    pub node: Option<Typed<NodeState>>,
    /// The group is to replace it.
    pub is_obsolete: bool,
}

impl Member {
    pub fn name(&self) -> &Text {
        self.instance.name()
    }

    pub fn zone(&self) -> &Text {
        &self.instance.spec.zone
    }

    pub fn is_ready(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.is_ready())
    }

    pub fn drain(&self) -> Option<DrainReason> {
        self.instance.status.drain.as_ref().map(|drain| drain.reason)
    }

    /// Whether it counts towards the target size.
    pub fn counts(&self) -> bool {
        self.drain().is_none_or(DrainReason::is_scale_down)
    }

    fn is_drained(&self) -> bool {
        self.instance.status.drain.as_ref().is_some_and(|drain| drain.done)
    }
}

pub fn start(context: &Context, providers: Arc<Providers>, reporter: Arc<Reporter>) {
    let queue = Queue::<Text>::default();
    let changed = queue.clone();
    context.cache.listen(&[Resource::INSTANCE_GROUPS, Resource::INSTANCES, Resource::NODES], move |cache, change| {
        group_affected_by(cache, change).into_iter().for_each(|group| changed.add(group));
    });
    let events = context.recorder("instance-group-controller");
    let groups = Arc::new(Groups { context: context.clone(), providers, events, reporter });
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

pub fn members(cache: &Cache, group: &Typed<InstanceGroup>) -> Vec<Member> {
    let instances = cache.controlled_by::<Instance>(&group.object).into_iter();
    let member = |instance: Typed<Instance>| Member {
        node: node_of(cache, &instance),
        is_obsolete: !group.spec.is_template_of(&instance.spec) || repairs::is_broken(&instance.object),
        instance,
    };
    instances.filter(|instance| !instance.meta().is_terminating()).map(member).collect()
}

/// Sets the target size, zone by zone. False where the group's spec has changed since it was read.
pub async fn resize(
    context: &Context,
    group: &Typed<InstanceGroup>,
    to: usize,
    zones: &[(Text, usize)],
) -> Result<bool> {
    let sizes = (zones.len() > 1).then(|| json!(BTreeMap::from_iter(zones.iter().cloned())));
    let edit = |latest: &mut Value| {
        if latest["metadata"]["generation"] == group.meta().generation {
            latest.at("spec").set("replicas", to);
            latest.at("spec").set("zoneSizes", sizes.clone());
        }
    };
    Ok(context.client.edit(&group.object, edit).await?.view::<InstanceGroup>().spec.replicas == to)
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
        let members = members(cache, &group);
        if group.meta().is_terminating() {
            if !group.meta().has_finalizer(Propagation::ORPHAN_FINALIZER) && !members.is_empty() {
                self.delete(&group, &Vec::from_iter(&members)).await?;
            }
            return Ok(Next::OnChange);
        }
        let shortage = self.providers.shortage(&group.spec).await;
        let pods_on = |member: &Member| cache.pods_on(member.name()).iter().filter(|pod| pod.is_active()).count();
        // Each step changes an object, which brings the next. The status waits until there is none, or one fails.
        let failure = match step::next(&group.spec, &members, shortage.is_none(), &pods_on) {
            Some(step) => match self.take(step, &group, &members).await {
                Ok(()) => return Ok(Next::OnChange),
                Err(error) => Some(error),
            },
            None => None,
        };
        let shortage =
            shortage.filter(|it| matches!(it, Shortage::Unavailable(_)) || step::lacking(&group.spec, &members) > 0);
        if let Some(shortage) = shortage.as_ref().filter(|_| shortage_of(&group).is_none()) {
            self.events.warning(&group.object, "FailedCreate", format!("Error creating: {}", shortage.message()));
        }
        status::report(&self.context, &group, &members, shortage).await?;
        failure.map_or(Ok(Next::OnChange), Err)
    }

    async fn take(&self, step: Step<'_>, group: &Typed<InstanceGroup>, members: &[Member]) -> Result<()> {
        let context = &self.context;
        match step {
            Step::Launch(zones) => self.launch(group, members, zones).await,
            Step::Delete(drained) => self.delete(group, &drained).await,
            Step::Lower { to, zones } => resize(context, group, to, &zones).await.map(drop),
            Step::Drain(leaving, reason) => {
                together(leaving.iter().map(|it| drain::begin(context, &it.instance, reason)))
                    .await
                    .into_iter()
                    .collect()
            }
            Step::Keep(staying) => {
                together(staying.iter().map(|it| drain::call_off(context, &it.instance))).await.into_iter().collect()
            }
        }
    }

    async fn delete(&self, group: &Typed<InstanceGroup>, members: &[&Member]) -> Result<()> {
        let deletions = members.iter().map(|member| async move {
            self.context.client.delete(&member.instance.object).await?;
            member.drain().into_iter().for_each(|reason| self.reporter.removed(member.name(), reason));
            if let Some(node) = member.node.as_ref().filter(|_| member.drain().is_some_and(DrainReason::is_scale_down))
            {
                self.reporter.events.normal(&node.object, "ScaleDown", "nodes removed by cluster autoscaler");
            }
            Ok(())
        });
        together(deletions).await.into_iter().collect::<Result<()>>()?;
        self.events.normal(&group.object, "SuccessfulDelete", summary("Deleted", members.iter().map(|it| it.name())));
        Ok(())
    }

    async fn launch(&self, group: &Typed<InstanceGroup>, present: &[Member], zones: Vec<Text>) -> Result<()> {
        let names = self.free_names(group, present, zones.len());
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

    fn free_names(&self, group: &Typed<InstanceGroup>, present: &[Member], count: usize) -> Vec<Text> {
        let Context { cache, world, .. } = &self.context;
        // A stream that began again would give a replacement the name of the instance that it replaces.
        let latest = present.iter().map(|it| it.instance.object.revision).fold(group.object.revision, u64::max);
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
        let spec = template(group, zone);
        json!({
            "apiVersion": fleet::API_VERSION, "kind": "Instance",
            "metadata": {
                "name": name,
                "labels": {GROUP_LABEL: group.name()},
                "ownerReferences": [group.object.as_controller()],
                "finalizers": [instances::FINALIZER],
            },
            "spec": InstanceSpec { provider_id: provider::provider_id(name, &spec), ..spec },
        })
    }
}

fn summary<'a>(verb: &str, mut names: impl ExactSizeIterator<Item = &'a Text>) -> String {
    match (names.len(), names.next()) {
        (1, Some(name)) => format!("{verb} instance: {name}"),
        (count, _) => format!("{verb} {count} instances"),
    }
}
