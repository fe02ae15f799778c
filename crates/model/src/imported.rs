//! What a twin remembers of the objects that it was made from. It is stored, but not served.
//!
//! It goes by content and not by revision, so it holds after a restart, a restore or a reset.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use crate::views::View;
use crate::{Key, Object, Resource, Text};

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Imported {
    /// By UID, the generation of each object, and the checksum of one that is to rest until it changes.
    objects: BTreeMap<Text, (i64, Option<u32>)>,
    /// The UIDs of the owners that were not copied. They count as present.
    pub absent_owners: BTreeSet<Text>,
    /// Those of the original's nodes and pods, which no new one may get.
    pub addresses: BTreeSet<Ipv4Addr>,
}

impl View for Imported {
    const RESOURCE: Resource = Resource::new("imports.coracle.dev");
}

impl Imported {
    /// On a Node whose own `podCIDR` will not do: the /24 from which its new pods get their addresses.
    pub const POD_RANGE: &str = "twin.coracle.dev/pod-range";

    pub fn key() -> Key {
        Self::RESOURCE.key("", "twin")
    }

    pub fn add(&mut self, object: &Object, rests: bool) {
        let checksum = rests.then(|| crc32fast::hash(object.body()));
        self.objects.insert(object.meta.uid.clone(), (object.meta.generation, checksum));
    }

    pub fn has(&self, uid: &str) -> bool {
        self.objects.contains_key(uid)
    }

    /// Whether its spec is as it was imported.
    pub fn has_spec_of(&self, object: &Object) -> bool {
        self.objects.get(&object.meta.uid).is_some_and(|(generation, _)| *generation == object.meta.generation)
    }

    /// Whether all of it is as it was imported, and is to be left so.
    pub fn rests(&self, object: &Object) -> bool {
        let checksum = self.objects.get(&object.meta.uid).and_then(|(_, checksum)| *checksum);
        checksum.is_some_and(|checksum| checksum == crc32fast::hash(object.body()))
    }
}
