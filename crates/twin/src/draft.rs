//! A twin while it is being made.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use coracle_api::kind::Kind;
use coracle_diagnose::Snapshot;
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::world::Chance;
use coracle_model::{Key, Object, Resource};
use serde_json::{Value, json};

use crate::Summary;

/// On an object that the original was not seen to have.
const STAND_IN_LABEL: &str = "twin.coracle.dev/stand-in";
/// For a file that tells no time: 2025-01-01, when virtual time starts.
const TIMELESS: Timestamp = Timestamp::constant(1_735_689_600, 0);

pub struct Draft<'a> {
    pub original: &'a Snapshot,
    pub copy: Snapshot,
    /// What its controller must look at from the start.
    pub restless: BTreeSet<Key>,
    pub summary: Summary,
    pub built_in: Vec<Kind>,
}

impl<'a> Draft<'a> {
    pub fn new(original: &'a Snapshot) -> Self {
        let taken = if original.taken == Timestamp::UNIX_EPOCH { TIMELESS } else { original.taken };
        Self {
            original,
            copy: Snapshot::new(&original.cluster, taken),
            restless: BTreeSet::new(),
            summary: Summary::of(original),
            built_in: coracle_api::kinds::built_in().into_iter().filter(|kind| kind.is_stored).collect(),
        }
    }

    /// In the version that is stored.
    pub fn kind(&self, resource: Resource) -> Option<&Kind> {
        self.built_in.iter().find(|kind| kind.resource == resource && kind.translation.is_none())
    }

    pub fn all(&self, resource: Resource) -> Vec<Arc<Object>> {
        self.copy.objects(resource, "").cloned().collect()
    }

    /// Whether the twin lacks it, and the original may have had it all the same.
    pub fn is_unseen(&self, key: &Key) -> bool {
        self.copy.object(key).is_none() && self.original.gap(key.resource, &key.namespace).is_some()
    }

    /// Gives a manifest what every stored object has, and keeps what it has of that.
    pub fn identify(&self, key: &Key, kind: &str, manifest: &mut Value) {
        let metadata = manifest.at("metadata");
        metadata.set("name", key.name.as_str());
        metadata.set("namespace", Some(key.namespace.as_str()).filter(|it| !it.is_empty()));
        if metadata["uid"].text().is_empty() {
            metadata.set("uid", uid_for(kind, &key.namespace, &key.name));
        }
        if metadata["creationTimestamp"].is_null() {
            metadata.set("creationTimestamp", time::format(self.copy.taken));
        }
    }

    /// Adds or replaces an object of a built-in kind. One that has not the form of its kind is left out, and told of.
    pub fn put(&mut self, key: &Key, mut manifest: Value) -> Option<Arc<Object>> {
        let kind = self.kind(key.resource)?;
        manifest.set("apiVersion", kind.api_version.as_str());
        manifest.set("kind", kind.name.as_str());
        self.identify(key, &kind.name, &mut manifest);
        let made = kind.canonize(&mut manifest).map_err(|error| error.to_string());
        match made.and_then(|()| Object::new(key.resource, &manifest).map_err(|error| error.to_string())) {
            Ok(object) => {
                let object = Arc::new(object);
                self.copy.insert(object.clone());
                Some(object)
            }
            Err(cause) => {
                self.summary.note_fault(key, &cause);
                None
            }
        }
    }

    pub fn stand_in(&mut self, key: &Key, mut manifest: Value) -> Option<Arc<Object>> {
        manifest.at("metadata").at("labels").set(STAND_IN_LABEL, "true");
        self.put(key, manifest).inspect(|object| self.summary.note_stand_in(object))
    }

    pub fn edit(&mut self, key: &Key, edit: impl FnOnce(&mut Value)) {
        if let Some(mut manifest) = self.copy.object(key).map(|object| object.to_value()) {
            edit(&mut manifest);
            self.put(key, manifest);
        }
    }
}

/// For an object that has none, such as one written by hand. A reference to it comes by the same.
pub fn uid_for(kind: &str, namespace: &str, name: &str) -> String {
    let mut hasher = DefaultHasher::new();
    (kind, namespace, name).hash(&mut hasher);
    Chance::seeded(hasher.finish()).uid()
}

/// The term of a node affinity that asks for one of `values` in a label.
pub fn node_term(label: &str, values: Value) -> Value {
    json!({"matchExpressions": [{"key": label, "operator": "In", "values": values}]})
}
