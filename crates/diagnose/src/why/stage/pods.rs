//! Pods by their owner, their labels and their claims, and each as the scheduler has it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_model::selector::{Operator, Selector};
use coracle_model::views::PodState;
use coracle_model::{Key, Object, Resource, Text};
use coracle_scheduler::storage::{CLAIMS, CLASSES, Claim, Class, VOLUMES, Volume};
use coracle_scheduler::{Pod, Snapshot as Placement};
use rustc_hash::FxHashMap;

use crate::why::owner;
use crate::{Gap, Snapshot};

/// Fewer pods are read sooner than a thread starts.
const WORTH_A_THREAD: usize = 200;

#[derive(Default)]
pub struct Pods {
    known: FxHashMap<Key, Known>,
    by_family: BTreeMap<Key, BTreeSet<Key>>,
    by_claim: FxHashMap<Key, BTreeSet<Key>>,
    /// By namespace, key and value.
    by_label: FxHashMap<[Text; 3], BTreeSet<Key>>,
}

struct Known {
    pod: Pod,
    family: Key,
    claims: Vec<Key>,
    takes_room: bool,
}

impl Known {
    fn read(snapshot: &Snapshot, object: &Object) -> Self {
        let mut pod = Pod::from_object(object);
        let claims = pod.mounts.iter().map(|mount| mount.claim.clone()).collect();
        let unseen = unseen_storage(snapshot, &pod);
        if !unseen.is_empty() {
            pod =
                pod.with_template(|it| it.mounts.retain(|mount| unseen.iter().all(|(claim, _)| *claim != mount.claim)));
        }
        let takes_room = !pod.node_name.is_empty() && !object.view::<PodState>().phase.is_finished();
        Self { pod, family: owner::family_of(snapshot, object), claims, takes_room }
    }
}

impl Pods {
    pub fn add_all(&mut self, snapshot: &Snapshot, placement: &mut Placement) {
        let objects = Vec::from_iter(snapshot.objects(Resource::PODS, ""));
        let read = |objects: &[&Arc<Object>]| Vec::from_iter(objects.iter().map(|it| Known::read(snapshot, it)));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut shares = objects.chunks(objects.len().div_ceil(cores).max(WORTH_A_THREAD));
        std::thread::scope(|threads| {
            let own = shares.next().unwrap_or_default();
            let others = Vec::from_iter(shares.map(|share| threads.spawn(move || read(share))));
            let joined =
                others.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            read(own).into_iter().chain(joined).for_each(|known| self.add(known, placement));
        });
    }

    pub fn set(&mut self, key: &Key, object: Option<&Arc<Object>>, snapshot: &Snapshot, placement: &mut Placement) {
        if let Some(old) = self.known.remove(key) {
            placement.remove_pod(key);
            self.for_each_index(&old, |pods| _ = pods.remove(key));
        }
        object.into_iter().for_each(|object| self.add(Known::read(snapshot, object), placement));
    }

    fn add(&mut self, known: Known, placement: &mut Placement) {
        if known.takes_room {
            placement.add_pod(known.pod.clone(), &known.pod.node_name);
        }
        self.for_each_index(&known, |pods| _ = pods.insert(known.pod.key.clone()));
        self.known.insert(known.pod.key.clone(), known);
    }

    fn for_each_index(&mut self, Known { pod, family, claims, .. }: &Known, change: impl Fn(&mut BTreeSet<Key>)) {
        change(self.by_family.entry(family.clone()).or_default());
        claims.iter().for_each(|claim| change(self.by_claim.entry(claim.clone()).or_default()));
        for (key, value) in pod.labels.iter() {
            change(self.by_label.entry([&pod.namespace, key, value].map(Text::clone)).or_default());
        }
    }

    pub fn count(&self) -> usize {
        self.known.len()
    }

    pub fn placeable(&self, pod: &Key) -> Option<&Pod> {
        self.known.get(pod).map(|known| &known.pod)
    }

    pub fn family_of(&self, pod: &Key) -> Option<&Key> {
        self.known.get(pod).map(|known| &known.family)
    }

    pub fn family(&self, owner: &Key) -> impl Iterator<Item = &Key> + use<'_> {
        self.by_family.get(owner).into_iter().flatten()
    }

    pub fn one_of_each(&self, owners: Resource) -> impl Iterator<Item = &Key> {
        let families =
            self.by_family.range(owners.key("", "")..).take_while(move |(owner, _)| owner.resource == owners);
        families.filter_map(|(_, pods)| pods.first())
    }

    pub fn users_of(&self, claim: &Key) -> impl Iterator<Item = &Key> + use<'_> {
        self.by_claim.get(claim).into_iter().flatten()
    }

    /// Some pods that include all that `selector` matches, unless it names no value.
    pub fn narrowed_by(&self, namespace: &Text, selector: &Selector) -> Option<impl Iterator<Item = &Key> + use<'_>> {
        let exact = selector.requirements().iter().filter_map(|it| match (it.operator, it.values.as_slice()) {
            (Operator::Equals | Operator::In, [value]) => {
                Some(self.by_label.get(&[namespace, &it.key, value].map(Text::clone)))
            }
            _ => None,
        });
        Some(exact.min_by_key(|pods| pods.map_or(0, BTreeSet::len))?.into_iter().flatten())
    }
}

/// The claims of `pod` whose bearing on its place is unknown, each with what the snapshot lacks.
pub fn unseen_storage(snapshot: &Snapshot, pod: &Pod) -> Vec<(Key, Gap)> {
    let gap = |key: &Key| match snapshot.get::<Claim>(&key.namespace, &key.name) {
        None => snapshot.gap(CLAIMS, &key.namespace),
        Some(claim) if claim.is_bound() => {
            snapshot.gap(VOLUMES, "").filter(|_| snapshot.get::<Volume>("", &claim.spec.volume_name).is_none())
        }
        Some(claim) => match snapshot.get::<Class>("", claim.class()) {
            Some(class) => snapshot.gap(VOLUMES, "").filter(|_| class.waits_for_consumer() && !class.provisions()),
            None => snapshot.gap(CLASSES, "").filter(|_| !claim.class().is_empty()),
        },
    };
    pod.mounts.iter().filter_map(|mount| Some((mount.claim.clone(), gap(&mount.claim)?))).collect()
}
