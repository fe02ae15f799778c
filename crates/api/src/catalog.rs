//! The kinds that are served. A catalog never changes: a new definition makes a new one.

use std::sync::Arc;

use coracle_model::Resource;
use rustc_hash::FxHashMap;

use crate::kind::Kind;

#[derive(Default)]
pub struct Catalog {
    kinds: Vec<Arc<Kind>>,
    by_resource: FxHashMap<Resource, Arc<Kind>>,
    by_plural: FxHashMap<&'static str, Vec<Arc<Kind>>>,
}

impl Catalog {
    /// From each kind and whether it is served. The version that stores a resource comes before its others.
    pub(crate) fn new(kinds: impl Iterator<Item = (Arc<Kind>, bool)>) -> Self {
        let mut catalog = Self::default();
        for (kind, is_served) in kinds {
            catalog.by_resource.entry(kind.resource).or_insert_with(|| kind.clone());
            if is_served {
                catalog.by_plural.entry(kind.resource.plural()).or_default().push(kind.clone());
                catalog.kinds.push(kind);
            }
        }
        catalog
    }

    pub fn all(&self) -> &[Arc<Kind>] {
        &self.kinds
    }

    /// The version that stores the resource.
    pub fn by_resource(&self, resource: Resource) -> Option<&Arc<Kind>> {
        self.by_resource.get(&resource)
    }

    /// As a URL names it.
    pub fn by_path(&self, group: &str, version: &str, plural: &str) -> Option<&Arc<Kind>> {
        self.by_plural.get(plural)?.iter().find(|kind| kind.group() == group && kind.version() == version)
    }

    /// As a manifest or an owner reference names it.
    pub fn by_type(&self, api_version: &str, name: &str) -> Option<&Arc<Kind>> {
        self.kinds.iter().find(|kind| kind.name == name && kind.api_version == api_version)
    }
}
