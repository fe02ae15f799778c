//! What a cluster keeps in etcd, under its prefix.

use coracle_model::{Key, Object, Resource, Revision};
use prost::Message;

use super::EtcdError;
use super::messages::{Entry, Operation};

/// Every transaction writes it, so its revision is the cluster's, whatever else shares the etcd. It holds a [`Receipt`].
pub const HEAD: &str = "head";
/// Every write of an object compares it, so writing it voids all that are under way.
pub const EPOCH: &str = "epoch";
/// Held by a lease.
pub const LEADER: &str = "leader";
const OBJECTS: &str = "objects/";

/// The value of an object's key.
#[derive(Clone, Message)]
pub struct Stored {
    #[prost(bytes = "vec", tag = "1")]
    body: Vec<u8>,
    #[prost(bytes = "vec", optional, tag = "2")]
    managed_fields: Option<Vec<u8>>,
}

#[derive(Clone, Message)]
pub struct Receipt {
    /// By which a writer that had no answer knows its write.
    #[prost(bytes = "vec", tag = "1")]
    pub ticket: Vec<u8>,
    /// For a deletion, what watchers are shown.
    #[prost(message, optional, tag = "2")]
    pub last: Option<Stored>,
}

impl Stored {
    pub fn of(object: &Object) -> Self {
        Self { body: object.body().to_vec(), managed_fields: object.managed_fields().map(|fields| fields.to_vec()) }
    }

    pub fn restore(&self, resource: Resource, revision: Revision) -> Option<Object> {
        Object::restore(resource, revision, &self.body, self.managed_fields.as_deref()).ok()
    }
}

pub enum Place {
    Head,
    Epoch,
    Leader,
    Object(Key),
    Other,
}

/// The prefix, which ends in a slash.
pub struct Layout(String);

impl Layout {
    pub fn new(prefix: &str) -> Self {
        Self(format!("{}/", prefix.trim_end_matches('/')))
    }

    pub fn key(&self, name: &str) -> Vec<u8> {
        format!("{}{name}", self.0).into()
    }

    /// The first key past the prefix.
    pub fn end(&self) -> Vec<u8> {
        format!("{}0", self.0.trim_end_matches('/')).into()
    }

    pub fn key_of(&self, key: &Key) -> Vec<u8> {
        format!("{}{OBJECTS}{}/{}/{}", self.0, key.resource, key.namespace, key.name).into()
    }

    pub fn move_head(&self, receipt: &Receipt) -> Operation {
        Operation::put(self.key(HEAD), receipt.encode_to_vec())
    }

    pub fn place(&self, key: &[u8]) -> Place {
        let object = |name: &str| {
            let (resource, rest) = name.strip_prefix(OBJECTS)?.split_once('/')?;
            rest.split_once('/').map(|(namespace, name)| Resource::intern(resource).key(namespace, name))
        };
        match str::from_utf8(key).ok().and_then(|key| key.strip_prefix(&self.0)).unwrap_or_default() {
            HEAD => Place::Head,
            EPOCH => Place::Epoch,
            LEADER => Place::Leader,
            name => object(name).map_or(Place::Other, Place::Object),
        }
    }
}

pub fn read_object(key: &Key, entry: &Entry) -> Result<Object, EtcdError> {
    let object = Stored::decode(&*entry.value).ok().and_then(|stored| stored.restore(key.resource, entry.modified));
    object.filter(|object| object.key == *key).ok_or_else(|| EtcdError::Damaged(entry.key.escape_ascii().to_string()))
}
