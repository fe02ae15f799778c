//! Node labels as small numbers, so that a count for each zone or host is an array.

use coracle_model::{Labels, Text};
use rustc_hash::FxHashMap;
use slab::Slab;

use super::Slot;

/// Stands for a label's key.
#[derive(Clone, Copy, PartialEq)]
pub struct TopologyId(usize);

#[derive(Clone, Default)]
pub struct Topologies {
    ids: FxHashMap<Text, TopologyId>,
    topologies: Vec<Topology>,
}

/// Each value of the key is a domain.
#[derive(Clone, Default)]
struct Topology {
    domains: FxHashMap<Text, u32>,
    /// The number of nodes in each domain.
    sizes: Slab<usize>,
    by_slot: Vec<Option<u32>>,
}

/// The domain of each node, for one key.
pub struct Column<'a>(&'a [Option<u32>]);

impl Column<'_> {
    pub fn domain(&self, slot: Slot) -> Option<usize> {
        self.0.get(slot)?.map(|domain| domain as usize)
    }

    /// How many domains these nodes are in. Those that lack the label count as one more.
    pub fn distinct_among(&self, slots: &[Slot]) -> usize {
        // There have never been more domains than nodes.
        let mut seen = vec![false; self.0.len() + 1];
        let is_new = |slot: &&Slot| !std::mem::replace(&mut seen[self.domain(**slot).unwrap_or(self.0.len())], true);
        slots.iter().filter(is_new).count()
    }
}

impl Topologies {
    pub fn len(&self) -> usize {
        self.topologies.len()
    }

    /// A key that no node has had gets an id in which no node has a domain.
    pub fn id(&self, key: &str) -> TopologyId {
        self.ids.get(key).copied().unwrap_or(TopologyId(usize::MAX))
    }

    pub fn domain(&self, topology: TopologyId, slot: Slot) -> Option<usize> {
        self.column(topology).domain(slot)
    }

    pub fn column(&self, topology: TopologyId) -> Column<'_> {
        Column(self.topologies.get(topology.0).map_or(&[], |topology| &topology.by_slot))
    }

    pub fn join(&mut self, slot: Slot, labels: &Labels) {
        for (key, value) in labels.iter() {
            let id = *self.ids.entry(key.clone()).or_insert_with(|| {
                self.topologies.push(Topology::default());
                TopologyId(self.topologies.len() - 1)
            });
            let Topology { domains, sizes, by_slot } = &mut self.topologies[id.0];
            let domain = *domains.entry(value.clone()).or_insert_with(|| sizes.insert(0) as u32);
            sizes[domain as usize] += 1;
            by_slot.resize(by_slot.len().max(slot + 1), None);
            by_slot[slot] = Some(domain);
        }
    }

    pub fn leave(&mut self, slot: Slot, labels: &Labels) {
        for (key, value) in labels.iter() {
            let id = self.id(key);
            let Some(domain) = self.domain(id, slot) else { continue };
            let Topology { domains, sizes, by_slot } = &mut self.topologies[id.0];
            by_slot[slot] = None;
            sizes[domain] -= 1;
            if sizes[domain] == 0 {
                sizes.remove(domain);
                domains.remove(value);
            }
        }
    }
}
