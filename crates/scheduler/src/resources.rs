//! Amounts of CPU, memory and the other things that nodes offer and pods request.

use std::collections::BTreeMap;

use coracle_model::{Quantity, Text};

/// CPU is in thousandths of a core and everything else in whole units. What is absent is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    pub cpu: i64,
    pub memory: i64,
    pub ephemeral_storage: i64,
    pub pods: i64,
    /// Extended resources and huge pages.
    pub others: BTreeMap<Text, i64>,
}

impl Resources {
    pub const CPU: &str = "cpu";
    pub const MEMORY: &str = "memory";
    pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
    pub const PODS: &str = "pods";

    pub fn get(&self, name: &str) -> i64 {
        match name {
            Self::CPU => self.cpu,
            Self::MEMORY => self.memory,
            Self::EPHEMERAL_STORAGE => self.ephemeral_storage,
            Self::PODS => self.pods,
            _ => self.others.get(name).copied().unwrap_or(0),
        }
    }

    pub fn set(&mut self, name: &str, quantity: Quantity) {
        match name {
            Self::CPU => self.cpu = quantity.millis(),
            Self::MEMORY => self.memory = quantity.units(),
            Self::EPHEMERAL_STORAGE => self.ephemeral_storage = quantity.units(),
            Self::PODS => self.pods = quantity.units(),
            _ => drop(self.others.insert(name.into(), quantity.units())),
        }
    }

    /// In the order in which a node checks them.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        let standard = [
            (Self::PODS, self.pods),
            (Self::CPU, self.cpu),
            (Self::MEMORY, self.memory),
            (Self::EPHEMERAL_STORAGE, self.ephemeral_storage),
        ];
        standard.into_iter().chain(self.others.iter().map(|(name, amount)| (name.as_str(), *amount)))
    }

    /// Replaces each amount with `merge` of it and the other's.
    pub fn merge(&mut self, other: &Self, merge: impl Fn(i64, i64) -> i64) {
        self.cpu = merge(self.cpu, other.cpu);
        self.memory = merge(self.memory, other.memory);
        self.ephemeral_storage = merge(self.ephemeral_storage, other.ephemeral_storage);
        self.pods = merge(self.pods, other.pods);
        for (name, theirs) in &other.others {
            let ours = self.others.entry(name.clone()).or_default();
            *ours = merge(*ours, *theirs);
        }
    }
}

impl From<&BTreeMap<Text, Quantity>> for Resources {
    fn from(quantities: &BTreeMap<Text, Quantity>) -> Self {
        let mut resources = Self::default();
        quantities.iter().for_each(|(name, quantity)| resources.set(name, *quantity));
        resources
    }
}
