//! Carries the ownership of an object's replicas to its Scale and back.

use super::entry::Entry;
use super::set;

const SCALE_VERSION: &str = "autoscaling/v1";
const REPLICAS_IN_SCALE: &str = r#"{"f:spec":{"f:replicas":{}}}"#;

/// The entries of an object that is written through its Scale.
pub(super) struct Parent<'a> {
    pub entries: Vec<Entry<'a>>,
    pub api_version: &'a str,
    /// The set of the one field that holds its replicas.
    pub replicas: String,
}

impl<'a> Parent<'a> {
    pub fn scale_entries(&self) -> Vec<Entry<'a>> {
        let owners = self.entries.iter().filter(|entry| holds(entry, &self.replicas));
        owners
            .map(|entry| Entry { api_version: SCALE_VERSION.into(), fields: REPLICAS_IN_SCALE.into(), ..entry.clone() })
            .collect()
    }

    /// Its entries once the Scale has `scale_entries`. As upstream, this records no time.
    pub fn entries_after(self, mut scale_entries: Vec<Entry<'a>>) -> Vec<Entry<'a>> {
        let Self { mut entries, api_version, replicas } = self;
        scale_entries.retain(|entry| holds(entry, REPLICAS_IN_SCALE));
        for entry in entries.iter_mut().filter(|entry| holds(entry, &replicas)) {
            let in_scale = Entry { api_version: SCALE_VERSION.into(), ..entry.clone() };
            if scale_entries.extract_if(.., |owner| owner.is_same_manager(&in_scale)).count() == 0 {
                entry.fields = set::difference(&entry.fields, &replicas).into();
            }
        }
        for owner in scale_entries {
            let owner =
                Entry { api_version: api_version.into(), fields: replicas.clone().into(), time: "".into(), ..owner };
            entries.retain(|entry| !entry.is_same_manager(&owner));
            entries.push(owner);
        }
        entries
    }
}

fn holds(entry: &Entry, field: &str) -> bool {
    set::intersection(&entry.fields, field) != set::EMPTY
}
