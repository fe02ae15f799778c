//! A cluster's objects at one moment, and how much of each kind was seen.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use coracle_model::time::Timestamp;
use coracle_model::views::{Typed, View};
use coracle_model::{Key, Object, Resource, Text};

use crate::{Group, Kind};

#[derive(Clone)]
pub struct Snapshot {
    /// The cluster's name, or the file's.
    pub cluster: String,
    /// The context that commands must name, where that is not the current one.
    pub context: Option<String>,
    /// For a file, the latest time at which something in it happened.
    pub taken: Timestamp,
    /// The minor version of Kubernetes: the server's, or else that of the newest kubelet.
    pub minor_version: Option<u32>,
    /// The groups that kOps knows of, from its state store or its log.
    pub kops_groups: Vec<Group>,
    /// Why the machines of [`Self::kops_groups`] are not known, though a state store was read.
    pub cloud_gap: Option<GapCause>,
    /// The API's name still resolves to this address, which kOps puts there until the control plane is up.
    pub placeholder: Option<IpAddr>,
    kinds: Vec<Kind>,
    objects: BTreeMap<Key, Arc<Object>>,
    coverage: BTreeMap<Resource, Coverage>,
}

/// Where a snapshot has all the objects of a kind, so that one that it lacks does not exist.
#[derive(Clone, Debug, PartialEq)]
pub enum Coverage {
    Everywhere,
    Namespaces(BTreeSet<Text>),
    /// It may still have a few.
    Nowhere(GapCause),
}

/// A kind about which a snapshot says too little, which is not to say that the cluster has none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    pub kind: Text,
    pub cause: GapCause,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum GapCause {
    #[error("the snapshot has none, and may have left them out")]
    NotIncluded,
    #[error("the snapshot has only those in {0}")]
    OnlyIn(String),
    #[error("the cluster does not serve them")]
    NotServed,
    #[error("they are never read from a live cluster")]
    Confidential,
    #[error("only the cloud knows of machines that have no node; for kOps, pass --state")]
    NoStateStore,
    #[error("{0}")]
    Refused(String),
    #[error("one of them is malformed: {0}")]
    Malformed(String),
}

impl GapCause {
    pub(crate) fn malformed(object: impl fmt::Display, error: &serde_json::Error) -> Self {
        // The place is in the compacted object, which the user never sees.
        let error = error.to_string();
        Self::Malformed(format!("{object}: {}", error.rsplit_once(" at line ").map_or(error.as_str(), |it| it.0)))
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "could not check {} objects: {}", self.kind, self.cause)
    }
}

impl Snapshot {
    /// One that has seen nothing yet.
    pub fn new(cluster: impl Into<String>, taken: Timestamp) -> Self {
        Self {
            cluster: cluster.into(),
            context: None,
            taken,
            minor_version: None,
            kops_groups: Vec::new(),
            cloud_gap: None,
            placeholder: None,
            kinds: Kind::examined().collect(),
            objects: BTreeMap::new(),
            coverage: BTreeMap::new(),
        }
    }

    /// One that has every object of a cluster.
    pub fn whole(cluster: &str, taken: Timestamp, objects: impl IntoIterator<Item = Arc<Object>>) -> Self {
        let mut snapshot = Self { minor_version: Some(34), ..Self::new(cluster, taken) };
        Kind::examined().for_each(|kind| snapshot.cover(kind.resource, Coverage::Everywhere));
        for object in objects {
            let (resource, namespaced) = (object.key.resource, !object.namespace().is_empty());
            snapshot.learn(Kind { name: object.kind.clone(), resource, namespaced, short_names: Vec::new() });
            snapshot.insert(object);
        }
        snapshot
    }

    /// Adds a kind that no check reads, unless it is known.
    pub fn learn(&mut self, kind: Kind) {
        if self.kind(kind.resource).is_none() {
            self.kinds.push(kind);
        }
    }

    pub fn kinds(&self) -> &[Kind] {
        &self.kinds
    }

    pub fn kind(&self, resource: Resource) -> Option<&Kind> {
        self.kinds.iter().find(|kind| kind.resource == resource)
    }

    pub fn cover(&mut self, resource: Resource, coverage: Coverage) {
        self.coverage.insert(resource, coverage);
    }

    /// Adds `namespace` to where `resource` is covered or, if it is empty, the whole cluster.
    pub(crate) fn widen(&mut self, resource: Resource, namespace: Text) {
        match self.coverage.get_mut(&resource) {
            _ if namespace.is_empty() => self.cover(resource, Coverage::Everywhere),
            Some(Coverage::Everywhere) => {}
            Some(Coverage::Namespaces(names)) => drop(names.insert(namespace)),
            _ => self.cover(resource, Coverage::Namespaces([namespace].into())),
        }
    }

    /// Why some objects of `resource` may be missing from `namespace` or, if that is empty, from the whole cluster.
    pub fn gap(&self, resource: Resource, namespace: &str) -> Option<Gap> {
        let cause = match self.coverage.get(&resource) {
            Some(Coverage::Everywhere) => return None,
            Some(Coverage::Namespaces(names)) if names.contains(namespace) => return None,
            Some(Coverage::Namespaces(names)) if names.len() > 5 => {
                GapCause::OnlyIn(format!("{} namespaces", names.len()))
            }
            Some(Coverage::Namespaces(names)) => {
                GapCause::OnlyIn(Vec::from_iter(names.iter().map(Text::as_str)).join(", "))
            }
            Some(Coverage::Nowhere(cause)) => cause.clone(),
            None => GapCause::NotIncluded,
        };
        Some(Gap {
            kind: self.kind(resource).map_or_else(|| resource.as_str().into(), |kind| kind.name.clone()),
            cause,
        })
    }

    /// The first object of `resource` that some view, of those read so far, has failed to read.
    pub fn misreading(&self, resource: Resource) -> Option<Gap> {
        let (object, error) = self.objects(resource, "").find_map(|object| Some((object, object.misreading()?)))?;
        Some(Gap { kind: object.kind.clone(), cause: GapCause::malformed(&object.key, &error) })
    }

    /// Returns the object that it replaces.
    pub fn insert(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        self.objects.insert(object.key.clone(), object)
    }

    pub fn remove(&mut self, key: &Key) -> Option<Arc<Object>> {
        self.objects.remove(key)
    }

    pub fn object(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(key)
    }

    /// In the order of their keys.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.values()
    }

    /// In the order of their keys. An empty `namespace` means all.
    pub fn objects<'a>(&'a self, resource: Resource, namespace: &'a str) -> impl Iterator<Item = &'a Arc<Object>> {
        let is_within =
            move |key: &Key| key.resource == resource && (namespace.is_empty() || key.namespace == namespace);
        self.objects
            .range(resource.key(namespace, "")..)
            .map(|(_, object)| object)
            .take_while(move |it| is_within(&it.key))
    }

    pub fn get<V: View>(&self, namespace: &str, name: &str) -> Option<Typed<V>> {
        self.object(&V::RESOURCE.key(namespace, name)).cloned().map(Typed::new)
    }

    pub fn list<'a, V: View>(&'a self, namespace: &'a str) -> impl Iterator<Item = Typed<V>> {
        self.objects(V::RESOURCE, namespace).cloned().map(Typed::new)
    }
}
