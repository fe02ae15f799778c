//! The nodes of a cluster and the pods on them, kept up to date one change at a time.

mod cohorts;
mod heeded_labels;
mod inventory;
mod journal;
mod topology;

use std::collections::BTreeMap;
use std::sync::Arc;

use cohorts::Cohorts;
use coracle_model::selector::Selector;
use coracle_model::{Key, Labels, Resource, Text};
use heeded_labels::HeededLabels;
pub(crate) use inventory::Inventory;
pub(crate) use journal::{Change, Journal};
use rustc_hash::FxHashMap;
use slab::Slab;
pub(crate) use topology::{Topologies, TopologyId};

use crate::plan::Plans;
use crate::{Node, PeerTerm, Pod, ScoringStrategy, Template, Usage};

/// A node's index in a snapshot. It is used again once the node is gone.
pub(crate) type Slot = usize;

/// The controllers whose pods are spread out by default, by kind.
pub(crate) const KIN_CONTROLLERS: [(&str, Resource); 3] = [
    ("ReplicaSet", Resource::REPLICA_SETS),
    ("ReplicationController", Resource::REPLICATION_CONTROLLERS),
    ("StatefulSet", Resource::STATEFUL_SETS),
];

/// A node with the pods on it.
#[derive(Clone, Debug)]
pub struct Host {
    pub node: Arc<Node>,
    pub usage: Usage,
    pub pods: Vec<Pod>,
    /// Pods that wait for their victims to leave this node. They keep out pods of no higher priority.
    pub nominees: Vec<Pod>,
}

/// Changes cost what changed, and questions reuse the work done for earlier pods of the same template. To simulate,
/// change it and change it back, or clone it, which costs as much as it holds.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub(crate) hosts: Slab<Host>,
    slots: FxHashMap<Text, Slot>,
    /// The node of every pod.
    whereabouts: FxHashMap<Key, Text>,
    /// Pods on nodes that are not there. They count once the node is.
    strays: FxHashMap<Text, Vec<Pod>>,
    namespaces: FxHashMap<Text, Labels>,
    /// Of Services and of the controllers in [`KIN_CONTROLLERS`].
    selectors: BTreeMap<Key, Selector>,
    /// How many nodes hold each image.
    pub(crate) image_holders: FxHashMap<Text, usize>,
    pub(crate) scoring_strategy: ScoringStrategy,
    pub(crate) cohorts: Cohorts,
    pub(crate) heeded_labels: HeededLabels,
    pub(crate) inventory: Inventory,
    pub(crate) topologies: Topologies,
    pub(crate) journal: Journal,
    pub(crate) plans: Plans,
}

impl Snapshot {
    pub fn hosts(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().map(|(_, host)| host)
    }

    pub fn host(&self, node: &str) -> Option<&Host> {
        self.hosts.get(self.slot(node)?)
    }

    pub(crate) fn slot(&self, node: &str) -> Option<Slot> {
        self.slots.get(node).copied()
    }

    /// Every slot in use is below this.
    pub(crate) fn slot_limit(&self) -> usize {
        self.hosts.iter().next_back().map_or(0, |(slot, _)| slot + 1)
    }

    pub fn pod(&self, key: &Key) -> Option<&Pod> {
        let node = self.whereabouts.get(key)?;
        let pods = self.host(node).map(|host| &host.pods).or_else(|| self.strays.get(node))?;
        pods.iter().find(|pod| pod.key.name == key.name && pod.key.namespace == key.namespace)
    }

    /// Adds a node, or replaces the one of its name and keeps its pods. Returns whether that changed anything.
    pub fn add_node(&mut self, node: impl Into<Arc<Node>>) -> bool {
        let node = node.into();
        if let Some(slot) = self.slot(&node.name) {
            if self.hosts[slot].node == node {
                return false;
            }
            let old = std::mem::replace(&mut self.hosts[slot].node, node.clone());
            self.unindex(slot, &old);
            self.index(slot, &node);
            self.journal.break_off();
            return true;
        }
        let slot = self.hosts.vacant_key();
        let known_keys = self.topologies.len();
        self.index(slot, &node);
        if self.topologies.len() == known_keys {
            self.journal.record(Change::NodeAdded(slot));
        } else {
            self.journal.break_off();
        }
        self.slots.insert(node.name.clone(), slot);
        let strays = self.strays.remove(&node.name).unwrap_or_default();
        self.hosts.insert(Host { node, usage: Usage::default(), pods: Vec::new(), nominees: Vec::new() });
        strays.into_iter().for_each(|pod| self.seat(pod, slot));
        true
    }

    /// The node's pods stop counting, but come back with it unless they are removed or added elsewhere.
    pub fn remove_node(&mut self, name: &str) -> Option<Host> {
        let slot = self.slots.remove(name)?;
        let host = self.hosts.remove(slot);
        self.unindex(slot, &host.node);
        host.pods.iter().for_each(|pod| self.cohorts.leave(&pod.template, slot));
        if !host.pods.is_empty() {
            self.strays.insert(host.node.name.clone(), host.pods.clone());
        }
        self.journal.break_off();
        Some(host)
    }

    fn index(&mut self, slot: Slot, node: &Node) {
        self.topologies.join(slot, &node.labels);
        node.images.keys().for_each(|image| *self.image_holders.entry(image.clone()).or_default() += 1);
    }

    fn unindex(&mut self, slot: Slot, node: &Node) {
        self.topologies.leave(slot, &node.labels);
        for image in node.images.keys() {
            if let Some(holders @ 2..) = self.image_holders.remove(image) {
                self.image_holders.insert(image.clone(), holders - 1);
            }
        }
    }

    /// Puts a pod on a node, whether or not it fits, in place of any pod with its key. Leave finished pods out.
    pub fn add_pod(&mut self, mut pod: Pod, node: &str) {
        self.remove_pod(&pod.key);
        let slot = self.slot(node);
        pod.node_name = slot.map_or_else(|| node.into(), |slot| self.hosts[slot].node.name.clone());
        self.inventory.note_pod(&pod, true);
        self.whereabouts.insert(pod.key.clone(), pod.node_name.clone());
        match slot {
            Some(slot) => self.seat(pod, slot),
            None => self.strays.entry(pod.node_name.clone()).or_default().push(pod),
        }
    }

    fn seat(&mut self, mut pod: Pod, slot: Slot) {
        self.heeded_labels.note_pod(&pod);
        pod.template = self.cohorts.join(&pod.template, slot);
        self.journal.record(Change::Pods { template: pod.template.clone(), slot, count: 1 });
        let host = &mut self.hosts[slot];
        host.usage.add(&pod);
        host.pods.push(pod);
    }

    pub fn remove_pod(&mut self, key: &Key) -> Option<Pod> {
        self.unseat(key).inspect(|pod| self.inventory.note_pod(pod, false))
    }

    fn unseat(&mut self, key: &Key) -> Option<Pod> {
        let node = self.whereabouts.remove(key)?;
        let take = |pods: &mut Vec<Pod>| pods.iter().position(|pod| pod.key == *key).map(|index| pods.remove(index));
        let Some(slot) = self.slot(&node) else {
            let strays = self.strays.get_mut(&node)?;
            let pod = take(strays);
            if strays.is_empty() {
                self.strays.remove(&node);
            }
            return pod;
        };
        let host = &mut self.hosts[slot];
        let pod = take(&mut host.pods)?;
        host.usage.remove(&pod);
        self.cohorts.leave(&pod.template, slot);
        self.journal.record(Change::Pods { template: pod.template.clone(), slot, count: -1 });
        Some(pod)
    }

    /// Reserves room for a pod on its `nominated_node`, if that is there.
    pub fn add_nominee(&mut self, pod: &Pod) {
        self.remove_nominee(pod);
        if let Some(slot) = self.slot(&pod.nominated_node) {
            self.heeded_labels.note_pod(pod);
            self.hosts[slot].nominees.push(pod.clone());
        }
    }

    pub fn remove_nominee(&mut self, pod: &Pod) {
        if let Some(slot) = self.slot(&pod.nominated_node) {
            self.hosts[slot].nominees.retain(|nominee| nominee.key != pod.key);
            self.journal.record(Change::Nominees(slot));
        }
    }

    /// The labels that namespace selectors see. Returns whether they changed.
    pub fn set_namespace(&mut self, name: Text, labels: Labels) -> bool {
        let changed = self.namespaces.get(&name) != Some(&labels);
        if changed {
            self.namespaces.insert(name, labels);
            self.journal.break_off();
        }
        changed
    }

    pub(crate) fn knows_namespace(&self, name: &str) -> bool {
        self.namespaces.contains_key(name)
    }

    pub fn remove_namespace(&mut self, name: &str) {
        self.namespaces.remove(name);
        self.journal.break_off();
    }

    pub fn set_scoring_strategy(&mut self, strategy: ScoringStrategy) {
        self.scoring_strategy = strategy;
        self.journal.break_off();
    }

    /// Sets or removes the selector of a Service, ReplicaSet, ReplicationController or StatefulSet. Only scoring
    /// reads them: a pod with no spread constraints is spread from the other pods of its Services and controller.
    pub fn set_selector(&mut self, of: Key, selector: Option<Selector>) {
        if self.selectors.get(&of) != selector.as_ref() {
            self.heeded_labels.note(&selector);
            match selector {
                Some(selector) => self.selectors.insert(of, selector),
                None => self.selectors.remove(&of),
            };
            self.journal.break_off();
        }
    }

    /// Selects the pods that are in all of this pod's Services and have its controller.
    pub(crate) fn kin_selector(&self, pod: &Template) -> Selector {
        let first = Resource::SERVICES.key(pod.namespace.clone(), "");
        let in_namespace = |(key, _): &(&Key, _)| key.resource == first.resource && key.namespace == first.namespace;
        let services = self.selectors.range(&first..).take_while(in_namespace).map(|(_, selector)| selector);
        let controller = pod.controller.as_ref().and_then(|(kind, name)| {
            let (_, resource) = KIN_CONTROLLERS.iter().find(|(known, _)| known == kind)?;
            self.selectors.get(&resource.key(pod.namespace.clone(), name.clone()))
        });
        let selectors = services.filter(|selector| selector.matches(&pod.labels)).chain(controller);
        selectors.flat_map(Selector::requirements).cloned().collect()
    }

    /// Whether an affinity term is about this pod.
    pub fn selects(&self, term: &PeerTerm, pod: &Template) -> bool {
        let by_namespace_labels = || {
            let none = Labels::default();
            let labels = self.namespaces.get(&pod.namespace).unwrap_or(&none);
            term.namespace_selector.as_ref().is_some_and(|selector| selector.matches(labels))
        };
        term.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
            && (term.namespaces.contains(&pod.namespace) || by_namespace_labels())
    }
}
