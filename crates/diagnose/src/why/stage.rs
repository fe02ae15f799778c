//! A snapshot with the indexes that examiners need, on which changes can be tried and taken back.

mod events;
mod lookups;
mod memory;

mod pods;
mod quotas;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_model::time::{self, Timestamp};

use coracle_model::{Key, Object, Resource, Text};
use coracle_scheduler::Node;
use coracle_scheduler::storage::PLACEMENT_RESOURCES;
pub use events::Event;
use events::Events;
use memory::Memory;
use pods::Pods;
use quotas::Quotas;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::autoscaler::Autoscaler;
use super::{Subject, owner};
use crate::{Gap, Group, Snapshot};

/// How long something may be on its way before that is a problem in itself.
pub const PATIENCE_SECONDS: i64 = 120;
const EFFORT_OF_WRITE: usize = 100;

pub struct Stage {
    pub snapshot: Snapshot,
    /// The nodes and their pods, as the scheduler has them.
    pub placement: coracle_scheduler::Snapshot,
    pub groups: Vec<Group>,
    pub autoscaler: Option<Autoscaler>,
    pub effort_left: usize,
    pub memory: Memory,
    quotas: Quotas,
    pods: Pods,
    /// By their owner, and without pods.
    dependents: FxHashMap<Key, Vec<Key>>,
    events: Events,
    /// What each change of the trials that are under way has replaced.
    replaced: Vec<(Key, Option<Arc<Object>>)>,
    trials: usize,
    names_made: usize,
    gaps: RefCell<BTreeSet<Gap>>,
}

impl Stage {
    pub fn new(snapshot: Snapshot) -> Self {
        let mut groups = Group::all_of(&snapshot);
        let mut dependents = FxHashMap::<_, Vec<_>>::default();
        for object in snapshot.all().filter(|it| it.key.resource != Resource::PODS) {
            let owners = object.meta.owner_references.iter().map(|it| owner::key_of(&snapshot, object.namespace(), it));
            owners.for_each(|owner| dependents.entry(owner).or_default().push(object.key.clone()));
        }
        let mut stage = Self {
            autoscaler: Autoscaler::shown_by(&snapshot, &mut groups),
            events: Events::of(&snapshot),
            groups,
            dependents,
            snapshot,
            placement: coracle_scheduler::Snapshot::default(),
            effort_left: 0,
            memory: Memory::default(),
            quotas: Quotas::default(),
            pods: Pods::default(),
            replaced: Vec::new(),
            trials: 0,
            names_made: 0,
            gaps: RefCell::default(),
        };
        for resource in [Resource::NAMESPACES, Resource::NODES].into_iter().chain(PLACEMENT_RESOURCES) {
            let objects = Vec::from_iter(stage.snapshot.objects(resource, "").cloned());
            objects.iter().for_each(|object| stage.mirror(&object.key, Some(object)));
        }
        stage.pods.add_all(&stage.snapshot, &mut stage.placement);
        stage
    }

    /// Runs `trial`, and then takes back all that it has changed.
    pub fn trying<T>(&mut self, trial: impl FnOnce(&mut Self) -> T) -> T {
        let (mark, groups) = (self.replaced.len(), self.groups.clone());
        self.trials += 1;
        let outcome = trial(self);
        self.trials -= 1;
        for (key, object) in self.replaced.split_off(mark).into_iter().rev() {
            self.set(&key, object);
        }
        self.groups = groups;
        outcome
    }

    pub fn is_trial(&self) -> bool {
        self.trials > 0
    }

    /// Whether a trial that is under way has changed it.
    pub fn is_changed(&self, key: &Key) -> bool {
        self.replaced.iter().any(|(changed, _)| changed == key)
    }

    /// Returns nothing if `manifest` is no object.
    pub fn put(&mut self, resource: Resource, manifest: &Value) -> Option<Key> {
        let object = Arc::new(Object::new(resource, manifest).ok()?);
        let key = object.key.clone();
        self.change(&key, Some(object));
        Some(key)
    }

    /// [`Self::put`], unless a quota has no room for it.
    pub fn admit(&mut self, resource: Resource, manifest: &Value) -> Option<Key> {
        let key = self.put(resource, manifest)?;
        if self.quotas.refuse(&self.snapshot, self.snapshot.object(&key)?) {
            self.delete(&key);
            return None;
        }
        Some(key)
    }

    pub fn delete(&mut self, key: &Key) {
        self.change(key, None);
    }

    fn change(&mut self, key: &Key, object: Option<Arc<Object>>) {
        self.spend(EFFORT_OF_WRITE);
        let replaced = self.set(key, object);
        self.replaced.push((key.clone(), replaced));
    }

    fn set(&mut self, key: &Key, object: Option<Arc<Object>>) -> Option<Arc<Object>> {
        self.mirror(key, object.as_ref());
        self.quotas.replace(&self.snapshot, self.snapshot.object(key), object.as_ref());
        match object {
            Some(object) => self.snapshot.insert(object),
            None => self.snapshot.remove(key),
        }
    }

    fn mirror(&mut self, key: &Key, object: Option<&Arc<Object>>) {
        match (key.resource, object) {
            (Resource::PODS, _) => self.pods.set(key, object, &self.snapshot, &mut self.placement),
            (Resource::NODES, Some(node)) => _ = self.placement.add_node(Node::from_object(node)),
            (Resource::NODES, None) => drop(self.placement.remove_node(&key.name)),
            (Resource::NAMESPACES, Some(it)) => {
                _ = self.placement.set_namespace(key.name.clone(), it.meta.labels.clone())
            }
            _ => self.placement.set_storage(key, object),
        }
    }

    pub fn spend(&mut self, effort: usize) {
        self.effort_left = self.effort_left.saturating_sub(effort);
    }

    /// The effort of a plan of the autoscaler's, which copies the placement.
    pub fn spend_on_plan(&mut self) {
        self.spend(self.pods.count() / 2);
    }

    /// A name for something that a trial makes.
    pub fn new_name(&mut self, stem: &str) -> Text {
        self.names_made += 1;
        format!("{stem}-new-{}", self.names_made).into()
    }

    /// Whether the snapshot has all such objects. If not, the answer will say that they could not be checked.
    pub fn sees(&self, resource: Resource, namespace: &str) -> bool {
        self.snapshot.gap(resource, namespace).map(|gap| self.gaps.borrow_mut().insert(gap)).is_none()
    }

    /// Whether it is certain that there is no such object.
    pub fn lacks(&self, key: &Key) -> bool {
        self.snapshot.object(key).is_none() && self.sees(key.resource, &key.namespace)
    }

    /// Whether it is known through its pods or nodes, though the snapshot may not have it.
    pub fn is_implied(&self, key: &Key) -> bool {
        self.pods.family(key).next().is_some()
            || key.resource == Resource::INSTANCE_GROUPS && self.group(&key.name).is_some()
    }

    pub fn take_gaps(&self) -> BTreeSet<Gap> {
        self.gaps.take()
    }

    /// Null if the snapshot lacks it.
    pub fn manifest(&self, key: &Key) -> Value {
        self.snapshot.object(key).map(|object| object.to_value()).unwrap_or_default()
    }

    pub fn subject(&self, key: &Key) -> Subject {
        let kind =
            self.snapshot.kind(key.resource).map_or_else(|| key.resource.plural().into(), |kind| kind.name.clone());
        Subject { kind, namespace: key.namespace.clone(), name: key.name.clone() }
    }

    /// Such as `Deployment default/web`.
    pub fn name(&self, key: &Key) -> String {
        self.subject(key).to_string()
    }

    pub fn has_version(&self, minor: u32) -> bool {
        self.snapshot.minor_version.is_some_and(|known| known >= minor)
    }

    pub fn has_lasted(&self, since: Option<Timestamp>, seconds: i64) -> bool {
        since.is_some_and(|since| time::after_seconds(since, seconds) <= self.snapshot.taken)
    }

    /// Whether it has had the time to settle. One that was written without its time of creation has.
    pub fn is_settled(&self, object: &Object) -> bool {
        let created = object.meta.creation_timestamp;
        created.is_none() || self.has_lasted(created, PATIENCE_SECONDS)
    }

    /// Such as ` for 5m`, or nothing.
    pub fn for_how_long(&self, since: Option<Timestamp>) -> String {
        let since = since.filter(|since| *since < self.snapshot.taken);
        since.map(|since| format!(" for {}", time::age(since, self.snapshot.taken))).unwrap_or_default()
    }

    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }

    pub fn dependents(&self, owner: &Object) -> impl Iterator<Item = &Arc<Object>> {
        let named = self.dependents.get(&owner.key).into_iter().flatten().filter_map(|key| self.snapshot.object(key));
        named.filter(|object| object.meta.owner_references.iter().any(|it| owner::refers_to(it, owner)))
    }

    /// The latest event about `object` with one of these reasons. What happened before a trial says nothing of it.
    pub fn event(&self, object: &Object, reasons: &[&str]) -> Option<&Event> {
        self.events_about(object).find(|event| reasons.contains(&event.reason.as_str()))
    }

    /// The latest first.
    pub fn events_about(&self, object: &Object) -> impl Iterator<Item = &Event> + use<'_> {
        self.sees(Resource::EVENTS, object.namespace());
        self.events.about(object).filter(|_| !self.is_trial())
    }
}
