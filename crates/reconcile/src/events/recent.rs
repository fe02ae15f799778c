//! A map of bounded size, which forgets the keys that have not been used for longest.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// A key is kept until at least this many others have been used since, and at most twice as many.
const REMEMBERED: usize = 4096;

pub struct Recent<K, V> {
    newer: FxHashMap<K, V>,
    older: FxHashMap<K, V>,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self { newer: FxHashMap::default(), older: FxHashMap::default() }
    }
}

impl<K: Eq + Hash, V> Recent<K, V> {
    /// The value of `key`, which is `fresh` if the key is new or forgotten.
    pub fn entry(&mut self, key: K, fresh: impl FnOnce() -> V) -> &mut V {
        if self.newer.len() >= REMEMBERED {
            self.older = std::mem::take(&mut self.newer);
        }
        let known = self.older.remove(&key);
        self.newer.entry(key).or_insert_with(|| known.unwrap_or_else(fresh))
    }

    pub fn count(&self) -> usize {
        self.newer.len() + self.older.len()
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(&K, &V) -> bool) {
        [&mut self.newer, &mut self.older].into_iter().for_each(|map| map.retain(|key, value| keeps(key, value)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_use_outlives_any_number_of_others() {
        let mut recent = Recent::default();
        for key in 1..=5 * REMEMBERED {
            *recent.entry(0, || 0) += 1;
            *recent.entry(key, || 0) += 1;
        }
        assert!(recent.count() <= 2 * REMEMBERED);
        assert_eq!([*recent.entry(0, || 0), *recent.entry(1, || 0)], [5 * REMEMBERED, 0]);
    }
}
