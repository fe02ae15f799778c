//! Objects filed under values that are read from them.

use std::sync::Arc;

use coracle_model::{Object, Text};
use coracle_store::{Change, Objects};
use rustc_hash::FxHashMap;

pub struct Index {
    values_of: fn(&Object) -> Vec<Text>,
    filed: FxHashMap<Text, Objects>,
}

impl Index {
    pub fn new(values_of: fn(&Object) -> Vec<Text>) -> Self {
        Self { values_of, filed: FxHashMap::default() }
    }

    pub fn get(&self, value: &str) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.filed.get(value).into_iter().flat_map(Objects::all)
    }

    pub fn apply(&mut self, change: &Change) {
        let values_of =
            |object: Option<&Arc<Object>>| object.map(|object| (self.values_of)(object)).unwrap_or_default();
        let (before, after) = (values_of(change.previous.as_ref()), values_of(change.current()));
        for value in before.iter().filter(|value| !after.contains(value)) {
            if let Some(objects) = self.filed.get_mut(value) {
                objects.remove(&change.object.key);
                if objects.is_empty() {
                    self.filed.remove(value);
                }
            }
        }
        for value in after {
            self.filed.entry(value).or_default().insert(&change.object);
        }
    }
}
