//! A cluster's objects by kind, and which kinds could not be read.

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;
use serde_json::value::RawValue;

/// The kinds that some check reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    InstanceGroup,
    Instance,
    Node,
    Pod,
}

impl Kind {
    /// The path that lists this kind in all namespaces.
    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::InstanceGroup => "/apis/coracle.dev/v1alpha1/instancegroups",
            Self::Instance => "/apis/coracle.dev/v1alpha1/instances",
            Self::Node => "/api/v1/nodes",
            Self::Pod => "/api/v1/pods",
        }
    }
}

/// A kind about which a snapshot says nothing, which is not to say that the cluster has none.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub kind: Kind,
    pub cause: GapCause,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum GapCause {
    #[error("the snapshot does not include them")]
    NotIncluded,
    #[error("the cluster does not serve them")]
    NotServed,
    #[error("{0}")]
    Forbidden(String),
    #[error("one of them is malformed: {0}")]
    Malformed(String),
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "could not check {:?} objects: {}", self.kind, self.cause)
    }
}

/// Objects are kept as JSON text, a tenth the size of a parsed tree, and each check parses the fields it needs.
#[derive(Debug)]
pub struct Snapshot {
    cluster: String,
    kinds: BTreeMap<Kind, Result<Vec<Box<RawValue>>, GapCause>>,
}

impl Snapshot {
    /// A snapshot of the cluster with this name, which knows about no kind yet.
    pub fn new(cluster: impl Into<String>) -> Self {
        Self { cluster: cluster.into(), kinds: BTreeMap::new() }
    }

    pub fn cluster(&self) -> &str {
        &self.cluster
    }

    /// Records all the objects of a kind, or why they could not be read.
    pub fn record(&mut self, kind: Kind, objects: Result<Vec<Box<RawValue>>, GapCause>) {
        self.kinds.insert(kind, objects);
    }

    /// Every object of `kind`, parsed as a `T`.
    pub fn view<'a, T: Deserialize<'a>>(&'a self, kind: Kind) -> Result<Vec<T>, Gap> {
        let parse = |object: &'a RawValue| {
            serde_json::from_str(object.get()).map_err(|error| GapCause::Malformed(error.to_string()))
        };
        let views = match self.kinds.get(&kind) {
            Some(Ok(objects)) => objects.iter().map(|object| parse(object)).collect(),
            Some(Err(cause)) => Err(cause.clone()),
            None => Err(GapCause::NotIncluded),
        };
        views.map_err(|cause| Gap { kind, cause })
    }
}
