//! Reading the ConfigMaps and Secrets that a pod names.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use coracle_cache::Cache;
use coracle_model::fleet::Cluster;
use coracle_model::{Key, Resource, Text};
use serde::Deserialize;

use super::spec::{Pod, Reference};

#[derive(Debug, thiserror::Error)]
pub enum ReferenceError {
    #[error("{} {:?} not found", kind(.0).to_lowercase(), .0.name)]
    Missing(Key),
    #[error("couldn't find key {key} in {} {object}", kind(.object))]
    MissingKey { object: Key, key: Text },
    #[error("configmap references non-existent config key: {0}")]
    MissingConfigItem(Text),
    #[error("references non-existent secret key: {0}")]
    MissingSecretItem(Text),
    #[error("the key {key} of {} {object} is not base64", kind(.object))]
    Garbled { object: Key, key: Text },
}

fn kind(object: &Key) -> &'static str {
    if object.resource == Resource::SECRETS { "Secret" } else { "ConfigMap" }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stored {
    data: BTreeMap<Text, Option<String>>,
    binary_data: BTreeMap<Text, Option<String>>,
}

pub type Entries = BTreeMap<Text, Vec<u8>>;

/// A reference, and the object that it names.
pub struct Referent<'a> {
    pub object: Key,
    pub reference: &'a Reference,
}

impl<'a> Referent<'a> {
    /// Whichever of the two is set.
    pub fn either(pod: &Pod, config_map: &'a Option<Reference>, secret: &'a Option<Reference>) -> Option<Self> {
        let (resource, reference) = match config_map {
            Some(config_map) => (Resource::CONFIG_MAPS, config_map),
            None => (Resource::SECRETS, secret.as_ref()?),
        };
        Some(Self { object: resource.key(pod.object.namespace().clone(), reference.name.clone()), reference })
    }

    /// What variables are made from, which leaves out `binaryData`.
    pub fn variables(&self, cache: &Cache) -> Result<Entries, ReferenceError> {
        self.decode(self.stored(cache)?.data, self.object.resource == Resource::SECRETS)
    }

    /// The value of the reference's key. Nothing if that is missing, and may be.
    pub fn variable(&self, cache: &Cache) -> Result<Option<Vec<u8>>, ReferenceError> {
        let key = &self.reference.key;
        match self.variables(cache)?.remove(key) {
            None if self.is_required(cache) => {
                Err(ReferenceError::MissingKey { object: self.object.clone(), key: key.clone() })
            }
            value => Ok(value),
        }
    }

    /// What files are made from. Each of the reference's items is in it, or may be missing.
    pub fn files(&self, cache: &Cache) -> Result<Entries, ReferenceError> {
        let (stored, is_secret) = (self.stored(cache)?, self.object.resource == Resource::SECRETS);
        let mut entries = self.decode(stored.data, is_secret)?;
        entries.append(&mut self.decode(stored.binary_data, true)?);
        match self.reference.items.iter().find(|item| !entries.contains_key(&item.key) && self.is_required(cache)) {
            Some(item) if is_secret => Err(ReferenceError::MissingSecretItem(item.key.clone())),
            Some(item) => Err(ReferenceError::MissingConfigItem(item.key.clone())),
            None => Ok(entries),
        }
    }

    fn stored(&self, cache: &Cache) -> Result<Stored, ReferenceError> {
        match cache.object(&self.object) {
            Some(object) => Ok(object.parse()),
            None if self.is_required(cache) => Err(ReferenceError::Missing(self.object.clone())),
            None => Ok(Stored::default()),
        }
    }

    fn is_required(&self, cache: &Cache) -> bool {
        !self.reference.optional && !cache.list::<Cluster>("").iter().any(|it| it.spec.skip_missing_references)
    }

    fn decode(&self, stored: BTreeMap<Text, Option<String>>, is_base64: bool) -> Result<Entries, ReferenceError> {
        let decode = |(key, value): (Text, Option<String>)| match value.unwrap_or_default() {
            text if is_base64 => match BASE64_STANDARD.decode(text) {
                Ok(bytes) => Ok((key, bytes)),
                Err(_) => Err(ReferenceError::Garbled { object: self.object.clone(), key }),
            },
            text => Ok((key, text.into_bytes())),
        };
        stored.into_iter().map(decode).collect()
    }
}
