//! Which Services select which pods, and which of those have changed.
//!
//! A Service's selector is a set of label keys and a value for each. Few sets of keys are in use in a namespace, so for
//! each of them its Services and pods are grouped by their values. Neither then has to search for the other.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use coracle_cache::{Cache, Change};
use coracle_model::time::Timestamp;
use coracle_model::views::Typed;
use coracle_model::{Key, Labels, Object, Resource, Text};
use coracle_reconcile::{Context, Queue};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::backend::Backend;
use super::service::Service;
use super::subsets::CAPACITY;

/// All that one pass over a Service works from.
pub struct Errand {
    pub service: Typed<Service>,
    /// The names of the pods that have changed, come or gone. `None` for all.
    pub scope: Option<FxHashSet<Text>>,
    /// Those in the scope that the Service selects.
    pub pods: Vec<Arc<Backend>>,
    /// The pods for its Endpoints, the ready ones first, and one more than fit if there are that many.
    pub foremost: Vec<Arc<Backend>>,
    pub trigger: Option<Timestamp>,
}

pub struct Directory {
    queue: Queue,
    /// Those that have a selector.
    services: FxHashMap<Key, Listing>,
    /// By namespace, and then by the keys of the selectors.
    partitions: FxHashMap<Text, BTreeMap<Vec<Text>, Partition>>,
}

struct Listing {
    service: Typed<Service>,
    /// Since the last pass, by name. `None` for a pod that it no longer selects.
    changed: FxHashMap<Text, Option<Arc<Backend>>>,
    /// The Service's creation, or the earliest change of readiness since the last pass.
    trigger: Option<Timestamp>,
}

#[derive(Default)]
struct Partition {
    /// By the values of the keys.
    groups: FxHashMap<Vec<Text>, Group>,
    service_count: usize,
}

#[derive(Default)]
struct Group {
    services: BTreeSet<Key>,
    /// Only those that have an address.
    pods: BTreeMap<Rank, Arc<Backend>>,
}

/// Whether a pod is terminating, whether it is unready, and its name.
type Rank = (bool, bool, Text);

fn rank(pod: &Backend) -> Rank {
    (pod.is_terminating, !pod.is_ready, pod.name.clone())
}

fn keys_and_values(selector: &Labels) -> (Vec<Text>, Vec<Text>) {
    selector.iter().map(|(key, value)| (key.clone(), value.clone())).unzip()
}

/// The group of a pod that has an address and all the keys. No other pod is parsed further than that takes.
fn place(keys: &[Text], pod: &Object) -> Option<(Vec<Text>, Arc<Backend>)> {
    let values = keys.iter().map(|key| pod.meta.labels.get(key).cloned()).collect::<Option<_>>()?;
    Some((values, pod.view::<Backend>())).filter(|(_, backend)| backend.ip.is_some())
}

impl Directory {
    /// Queues a Service when it changes, and when one of its pods does in a way that it would show.
    pub fn watch(context: &Context, queue: &Queue) -> Arc<Mutex<Self>> {
        let empty = Self { queue: queue.clone(), services: FxHashMap::default(), partitions: FxHashMap::default() };
        let directory = Arc::new(Mutex::new(empty));
        let shared = directory.clone();
        context.cache.listen(&[Resource::NODES, Resource::PODS, Resource::SERVICES], move |cache, change| match change
            .object
            .key
            .resource
        {
            Resource::PODS => shared.lock().note_pod(change.previous.as_deref(), change.current().map(Arc::as_ref)),
            Resource::SERVICES => shared.lock().note_service(cache, change),
            _ => shared.lock().note_node(cache, change),
        });
        directory
    }

    /// Takes the Service's news. Unless its slices are in step with the last pass, the scope is all its pods.
    pub fn errand(&mut self, key: &Key, is_in_step: impl Fn(&Typed<Service>) -> bool) -> Option<Errand> {
        let listing = self.services.get_mut(key)?;
        let (service, changed) = (listing.service.clone(), mem::take(&mut listing.changed));
        let (keys, values) = keys_and_values(service.selector()?);
        let selected = self.partitions.get(&key.namespace)?.get(&keys)?.groups.get(&values)?.pods.values();
        let candidates = selected.clone().take_while(|pod| !pod.is_terminating || service.publishes_unready());
        let foremost = candidates.filter(|pod| service.lists(pod)).take(CAPACITY + 1).cloned().collect();
        let (scope, pods) = if is_in_step(&service) {
            (Some(changed.keys().cloned().collect()), changed.into_values().flatten().collect())
        } else {
            (None, selected.cloned().collect())
        };
        Some(Errand { service, scope, pods, foremost, trigger: listing.trigger.take() })
    }

    fn note_pod(&mut self, before: Option<&Object>, after: Option<&Object>) {
        let Some(partitions) = before.or(after).and_then(|pod| self.partitions.get_mut(pod.namespace())) else {
            return;
        };
        for (keys, partition) in partitions {
            let [before, after] = [before, after].map(|pod| place(keys, pod?));
            if before == after {
                continue;
            }
            let mut tell = |group: &Group, name: &Text, pod: Option<&Arc<Backend>>, trigger: Option<Timestamp>| {
                for key in &group.services {
                    if let Some(listing) = self.services.get_mut(key) {
                        listing.changed.insert(name.clone(), pod.cloned());
                        listing.trigger = listing.trigger.into_iter().chain(trigger).min();
                        self.queue.add(key.clone());
                    }
                }
            };
            if let Some((values, pod)) = &before {
                partition.edit(values, |group| {
                    group.pods.remove(&rank(pod));
                    tell(group, &pod.name, None, None);
                });
            }
            if let Some((values, pod)) = &after {
                let earlier = before.and_then(|(_, pod)| pod.ready_changed);
                partition.edit(values, |group| {
                    group.pods.insert(rank(pod), pod.clone());
                    tell(group, &pod.name, Some(pod), pod.ready_changed.filter(|&time| Some(time) > earlier));
                });
            }
        }
    }

    /// An endpoint shows the zone of its node, and is left out while that does not exist.
    fn note_node(&mut self, cache: &Cache, change: &Change) {
        let zone = change.object.meta.labels.get(Labels::ZONE);
        if change.previous.as_ref().is_none_or(|before| before.meta.labels.get(Labels::ZONE) != zone) {
            cache.pods_on(change.object.name()).iter().for_each(|pod| self.note_pod(None, Some(&pod.object)));
        }
    }

    fn note_service(&mut self, cache: &Cache, change: &Change) {
        let key = &change.object.key;
        let before = self.services.remove(key);
        let after = change.current().cloned().map(Typed::<Service>::new);
        let old = before.as_ref().and_then(|listing| listing.service.selector());
        let new = after.as_ref().and_then(|service| service.selector());
        if old != new {
            new.into_iter().for_each(|selector| self.enrol(cache, key, selector));
            old.into_iter().for_each(|selector| self.withdraw(key, selector));
        }
        if let Some(service) = after.filter(|service| service.selector().is_some()) {
            let trigger = before.map_or(service.meta().creation_timestamp, |listing| listing.trigger);
            self.services.insert(key.clone(), Listing { service, changed: FxHashMap::default(), trigger });
        }
        self.queue.add(key.clone());
    }

    fn enrol(&mut self, cache: &Cache, service: &Key, selector: &Labels) {
        let (keys, values) = keys_and_values(selector);
        let partitions = self.partitions.entry(service.namespace.clone()).or_default();
        let partition = partitions.entry(keys).or_insert_with_key(|keys| {
            // The cache may be a few changes ahead. They are about to be noted, and then leave the same state.
            let mut partition = Partition::default();
            for (values, pod) in
                cache.objects(Resource::PODS, &service.namespace).iter().filter_map(|it| place(keys, it))
            {
                partition.groups.entry(values).or_default().pods.insert(rank(&pod), pod);
            }
            partition
        });
        partition.service_count += 1;
        partition.groups.entry(values).or_default().services.insert(service.clone());
    }

    fn withdraw(&mut self, service: &Key, selector: &Labels) {
        let (keys, values) = keys_and_values(selector);
        let Some(partitions) = self.partitions.get_mut(&service.namespace) else { return };
        if let Some(partition) = partitions.get_mut(&keys) {
            partition.service_count -= 1;
            partition.edit(&values, |group| group.services.retain(|it| it != service));
        }
        partitions.retain(|_, partition| partition.service_count > 0);
        if partitions.is_empty() {
            self.partitions.remove(&service.namespace);
        }
    }
}

impl Partition {
    /// An empty group is not kept.
    fn edit(&mut self, values: &[Text], edit: impl FnOnce(&mut Group)) {
        let group = self.groups.entry(values.to_vec()).or_default();
        edit(group);
        if group.services.is_empty() && group.pods.is_empty() {
            self.groups.remove(values);
        }
    }
}
