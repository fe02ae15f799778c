//! Claims, volumes and classes, and which volume suits which claim. The binder and the nodes go by the same rules.

mod attachment;
mod claim;
mod class;
mod drivers;
mod links;
mod mounts;
mod shelf;
mod volume;

pub use attachment::Attachment;
pub use claim::Claim;
pub use class::Class;
use coracle_model::{Labels, Resource};
pub use drivers::{CLOUD_DRIVERS, Driver, NodeDrivers, STANDARD_DRIVER, SimulatedDriver, driver_for, topology_value};
pub use links::Links;
pub use mounts::Mount;
pub(crate) use mounts::PodVolume;
use serde::Deserialize;
pub use shelf::Shelf;
pub use volume::{CsiSource, Mismatch, Volume};

pub const CLAIMS: Resource = Resource::PERSISTENT_VOLUME_CLAIMS;
pub const VOLUMES: Resource = Resource::PERSISTENT_VOLUMES;
pub const CLASSES: Resource = Resource::STORAGE_CLASSES;
pub const CSI_DRIVERS: Resource = Resource::CSI_DRIVERS;
pub const CSI_NODES: Resource = Resource::CSI_NODES;
pub const ATTACHMENTS: Resource = Resource::VOLUME_ATTACHMENTS;
/// What [`crate::Snapshot::set_storage`] takes.
pub const PLACEMENT_RESOURCES: [Resource; 5] = [CLASSES, CSI_DRIVERS, CSI_NODES, VOLUMES, CLAIMS];

pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
/// An attribute of a standard disk that has had a folder from the first.
pub const MADE_FOR_NODE: &str = "coracle.dev/node";
pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const STORAGE_PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
pub const ZONE: &str = "topology.kubernetes.io/zone";
/// It overrides `storageClassName`.
const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub annotations: Labels,
}
