//! The kinds that are served.

use std::sync::Arc;

use coracle_model::Resource;
use rustc_hash::FxHashMap;

use crate::kind::Kind;

pub struct Catalog {
    kinds: Vec<Arc<Kind>>,
    by_resource: FxHashMap<Resource, Arc<Kind>>,
}

impl Catalog {
    pub fn new(kinds: Vec<Kind>) -> Self {
        let kinds: Vec<_> = kinds.into_iter().map(Arc::new).collect();
        // Reversed, so that the first version of a resource is the one kept.
        let by_resource = kinds.iter().rev().map(|kind| (kind.resource, kind.clone())).collect();
        Self { kinds, by_resource }
    }

    pub fn all(&self) -> &[Arc<Kind>] {
        &self.kinds
    }

    pub fn by_resource(&self, resource: Resource) -> Option<&Arc<Kind>> {
        self.by_resource.get(&resource)
    }

    /// As a URL names it.
    pub fn by_path(&self, group: &str, version: &str, plural: &str) -> Option<&Arc<Kind>> {
        let is_named = |kind: &&Arc<Kind>| {
            kind.resource.as_str().starts_with(plural)
                && kind.resource.plural() == plural
                && kind.group() == group
                && kind.version() == version
        };
        self.kinds.iter().find(is_named)
    }

    /// As a manifest or an owner reference names it.
    pub fn by_type(&self, api_version: &str, name: &str) -> Option<&Arc<Kind>> {
        self.kinds.iter().find(|kind| kind.name == name && kind.api_version == api_version)
    }
}
