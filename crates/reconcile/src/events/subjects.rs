//! The objects that events have been about, so that what is remembered of one can go when it does.

use coracle_cache::Cache;
use coracle_model::{Key, Object, Text};
use rustc_hash::FxHashSet;

use super::recent::Recent;

pub const FEWEST_REPORTS_BETWEEN_LOOKS: usize = 256;

#[derive(Default)]
pub struct Subjects {
    by_uid: Recent<Text, Key>,
    reports: usize,
}

impl Subjects {
    pub fn note(&mut self, about: &Object) {
        self.by_uid.entry(about.meta.uid.clone(), || about.key.clone());
        self.reports += 1;
    }

    /// The UIDs of those that have gone. It looks so seldom that each report pays for one lookup.
    pub fn take_gone(&mut self, cache: &Cache) -> FxHashSet<Text> {
        let mut gone = FxHashSet::default();
        if self.reports >= self.by_uid.count().max(FEWEST_REPORTS_BETWEEN_LOOKS) {
            self.reports = 0;
            self.by_uid.retain(|uid, key| {
                cache.object(key).is_some_and(|it| it.meta.uid == *uid) || !gone.insert(uid.clone())
            });
        }
        gone
    }
}
