//! Objects in the order of their keys.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use coracle_model::{Key, Object, Resource, Text};

use crate::Change;

/// The objects of a resource, in one namespace or in all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    pub resource: Resource,
    /// Empty for all.
    pub namespace: Text,
}

impl Scope {
    pub fn new(resource: Resource, namespace: impl Into<Text>) -> Self {
        Self { resource, namespace: namespace.into() }
    }

    pub fn contains(&self, key: &Key) -> bool {
        key.resource == self.resource && (self.namespace.is_empty() || key.namespace == self.namespace)
    }
}

#[derive(Clone, Default)]
pub struct Objects(BTreeMap<Key, Arc<Object>>);

/// Faster than inserting each, and it leaves the tree's nodes full.
impl FromIterator<Arc<Object>> for Objects {
    fn from_iter<I: IntoIterator<Item = Arc<Object>>>(objects: I) -> Self {
        Self(objects.into_iter().map(|object| (object.key.clone(), object)).collect())
    }
}

impl Objects {
    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.0.get(key)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.0.values()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn within<'a>(
        &'a self,
        scope: &'a Scope,
        after: Option<&Key>,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let before_first = scope.resource.key(scope.namespace.clone(), "");
        let start = after.map_or(&before_first, |after| after.max(&before_first));
        let from_start = self.0.range((Bound::Excluded(start), Bound::Unbounded));
        from_start.take_while(|(key, _)| scope.contains(key)).map(|(_, object)| object)
    }

    pub fn insert(&mut self, object: &Arc<Object>) {
        self.0.insert(object.key.clone(), object.clone());
    }

    pub fn remove(&mut self, key: &Key) {
        self.0.remove(key);
    }

    pub fn apply(&mut self, change: &Change) {
        if change.deleted { self.remove(&change.object.key) } else { self.insert(&change.object) }
    }
}
