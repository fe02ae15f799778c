//! What files hold, before their kinds are looked up and their objects restored.

use coracle_model::Text;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;

use crate::intake::{Document, Fault, Item};
use crate::{Group, kops};

/// They have the form of an object, but are not kept in a cluster.
const MESSAGES: [&str; 9] = [
    "APIGroup",
    "APIGroupDiscovery",
    "APIResource",
    "APIVersions",
    "Config",
    "PartialObjectMetadata",
    "Scale",
    "Status",
    "Table",
];

#[derive(Default)]
pub struct Contents {
    pub listings: Vec<Listing>,
    pub cluster: Option<String>,
    pub groups: Vec<Group>,
    pub minor_version: Option<u32>,
    /// When a server last answered.
    pub answered: Timestamp,
    /// What to do instead, should there be no objects.
    pub advice: Option<&'static str>,
}

impl Contents {
    /// A list of no pods does say something.
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.listings.iter().all(|it| it.items.is_empty() && it.kind.is_empty())
    }

    pub fn append(&mut self, later: Self) {
        self.listings.extend(later.listings);
        self.groups.extend(later.groups);
        self.cluster = later.cluster.or(self.cluster.take());
        self.minor_version = later.minor_version.or(self.minor_version);
        self.answered = self.answered.max(later.answered);
        self.advice = later.advice.or(self.advice);
    }

    /// kOps' own manifests are no objects of the cluster.
    pub fn push(&mut self, mut listing: Listing) -> Result<(), Fault> {
        for item in listing.items.extract_if(.., |item| item.group() == kops::API_GROUP) {
            let manifest = item.to_value();
            match item.kind.as_str() {
                "Cluster" => self.cluster = manifest["metadata"]["name"].as_str().map(str::to_owned),
                "InstanceGroup" => {
                    let group = kops::Manifest::of(&manifest).map_err(|error| item.place.fault(error))?;
                    self.groups.push(group.to_group());
                }
                _ => {}
            }
        }
        self.listings.push(listing);
        Ok(())
    }
}

/// A list, or one object.
pub struct Listing {
    /// Of its items, if they must all have the same.
    pub kind: Text,
    pub group: Text,
    pub items: Vec<Item>,
    pub extent: Extent,
}

/// Which objects a listing has all of.
#[derive(Debug, PartialEq)]
pub enum Extent {
    Unknown,
    /// One object, which may be among others that make a cluster together.
    Single,
    /// A `List`, as `kubectl get` prints.
    Mixed,
    /// Such as a `PodList`. Its place in a `cluster-info dump` may tell its namespace even if it is empty.
    OneKind {
        namespace: Option<Text>,
    },
    /// The answer to a request for all of a resource. An empty namespace means all.
    Requested {
        plural: Text,
        namespace: Text,
    },
}

impl Listing {
    /// Nothing, if the document is not about a cluster's objects.
    pub fn of(document: Document) -> Result<Option<Self>, Fault> {
        let is_named = || !document.head.to_value()["metadata"]["name"].text().is_empty();
        let listed = document.head.kind.strip_suffix("List").filter(|_| !is_named()).map(Text::from);
        let extent = match listed.as_deref() {
            Some(_) if document.continuation().is_some() => Extent::Unknown,
            Some("") => Extent::Mixed,
            Some(_) => Extent::OneKind { namespace: None },
            None => Extent::Single,
        };
        let Document { head, mut items } = document;
        let is_built_in = !head.group().contains('.') || head.group().ends_with(".k8s.io");
        if is_built_in && MESSAGES.contains(&listed.as_ref().unwrap_or(&head.kind).as_str()) {
            return Ok(None);
        }
        let (group, is_single) = (head.group().into(), listed.is_none() && !head.kind.is_empty());
        let kind = listed.unwrap_or_default();
        for item in items.iter_mut().filter(|item| item.kind.is_empty() && !is_single) {
            if kind.is_empty() {
                return Err(item.place.fault("this item of the list has no kind"));
            }
            (item.kind, item.api_version) = (kind.clone(), head.api_version.clone());
        }
        Ok(Some(Self { kind, group, items: if is_single { vec![head] } else { items }, extent }))
    }
}
