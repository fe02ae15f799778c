//! Makes a disk for a claim, and deletes it when it is released.
//!
//! A volume is named after its claim's UID and is born bound to it, so a restart can neither double nor lose one.

use std::collections::BTreeSet;

use coracle_api::Result;
use coracle_model::json::Json;
use coracle_model::views::{NodeState, Typed};
use coracle_model::{Labels, Quantity, QuantityFormat, Resource, Text};
use coracle_reconcile::Next;
use coracle_scheduler::storage::{
    CLOUD_DRIVERS, Claim, Class, MADE_FOR_NODE, PROVISIONED_BY, SELECTED_NODE, STANDARD_DRIVER, STORAGE_PROVISIONER,
    SimulatedDriver, Volume, ZONE,
};
use serde_json::{Value, json};

use super::operations::{Operation, Progress, Request};
use super::{Disks, StorageTimes};

const GIBIBYTE: i64 = 1 << 30;
const MAX_CLOUD_GIBIBYTES: i64 = 64 << 10;
/// It keeps a volume until its disk is deleted.
const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";

/// Where a disk can be used.
#[derive(Clone)]
enum Site {
    Anywhere,
    Zone(Text),
    /// A local one.
    Node(Text),
}

/// The clouds sell whole gibibytes.
pub fn size_for(claim: &Claim, driver: &str) -> Quantity {
    if CLOUD_DRIVERS.iter().all(|cloud| cloud.name != driver) {
        return claim.request();
    }
    Quantity::new(claim.request().units().saturating_add(GIBIBYTE - 1) / GIBIBYTE * GIBIBYTE, QuantityFormat::Binary)
}

impl Disks {
    pub(super) async fn provision(&self, claim: Typed<Claim>) -> Result<Next> {
        let (cache, name) = (&self.context.cache, format!("pvc-{}", claim.meta().uid));
        let driver = claim.metadata.annotations.get(STORAGE_PROVISIONER).filter(|driver| self.serves(driver));
        let Some((driver, class)) = driver.zip(cache.get::<Class>("", claim.class())) else {
            return Ok(Next::OnChange);
        };
        if !claim.spec.volume_name.is_empty()
            || claim.meta().is_terminating()
            || class.waits_for_consumer() && claim.selected_node().is_none()
            || cache.get::<Volume>("", &name).is_some()
        {
            return Ok(Next::OnChange);
        }
        let site = match claim.selected_node().map(|node| cache.get::<NodeState>("", node)) {
            Some(None) => {
                let give_back = |claim: &mut Value| drop(claim.at("metadata").at("annotations").remove(SELECTED_NODE));
                return self.context.client.edit(&claim.object, give_back).await.map(|_| Next::OnChange);
            }
            Some(Some(node)) => self.site_for(&node, &claim, driver),
            None => self.any_zone(&claim, &class).map(Site::Zone),
        };
        let request = Request {
            operation: Operation::Provision,
            subject: &claim.object,
            part: "",
            plugin: StorageTimes::csi_plugin(driver),
            sources: &[claim.object.clone(), class.object.clone()],
            obstacle: unsupported(&claim, driver).or_else(|| site.clone().err()),
        };
        let make = async {
            let Some(folders) = self.folders.as_ref().filter(|_| matches!(site, Ok(Site::Node(_)))) else {
                return Ok(());
            };
            folders.make(&name).await.map_err(|error| format!("cannot make its folder: {error}"))
        };
        let progress = self.operations.perform(request, make).await;
        let announce = || {
            let message = format!("External provisioner is provisioning volume for claim \"{}\"", claim.key());
            self.events.normal(&claim.object, "Provisioning", message);
        };
        match progress {
            Progress::Until(due) => {
                announce();
                Ok(Next::At(due))
            }
            Progress::Failed { cause, retry, is_new } => {
                if is_new {
                    let message = format!("failed to provision volume with StorageClass {:?}: {cause}", class.name());
                    self.events.warning(&claim.object, "ProvisioningFailed", message);
                }
                Ok(Next::At(retry))
            }
            Progress::Done => {
                announce();
                // What a driver offers to many writers is a file share, which every zone reaches.
                let is_share = claim.has_mode("ReadWriteMany") && SimulatedDriver::named(driver).is_none();
                let site = site.ok().filter(|_| !is_share).unwrap_or(Site::Anywhere);
                self.context.client.create(manifest(&name, &claim, &class, driver, &site)).await?;
                let message = format!("Successfully provisioned volume {name}");
                self.events.normal(&claim.object, "ProvisioningSucceeded", message);
                Ok(Next::OnChange)
            }
        }
    }

    fn site_for(&self, node: &Typed<NodeState>, claim: &Claim, driver: &str) -> std::result::Result<Site, String> {
        let name = node.name();
        if !node.is_local() && self.is_missing_from(name, driver) {
            Err(format!("error generating accessibility requirements: no topology key found on CSINode {name}"))
        } else if !node.is_local() {
            Ok(node.meta().labels.get(ZONE).cloned().map_or(Site::Anywhere, Site::Zone))
        } else if driver != STANDARD_DRIVER.name {
            Err(format!(
                "{driver} is simulated, and node {name} is local: use the provisioner {}",
                STANDARD_DRIVER.name
            ))
        } else if claim.spec.volume_mode == "Block" {
            Err("on a local node a disk is a folder, which cannot be a block device".into())
        } else {
            Ok(Site::Node(name.clone()))
        }
    }

    /// One that the class allows: a zone that has a node, or else one that the class names.
    fn any_zone(&self, claim: &Typed<Claim>, class: &Class) -> std::result::Result<Text, String> {
        let nodes = self.context.cache.objects(Resource::NODES, "");
        let labels = nodes.iter().map(|node| &node.meta.labels).filter(|labels| class.allows(labels));
        let mut zones: BTreeSet<_> = labels.filter_map(|labels| labels.get(ZONE)).collect();
        if zones.is_empty() {
            zones.extend(class.zones());
        }
        let chosen = zones.iter().nth(self.context.world.chance(&claim.meta().uid).below(zones.len().max(1)));
        let none = "error generating accessibility requirements: no available topology found";
        chosen.map(|zone| (*zone).clone()).ok_or_else(|| none.into())
    }

    pub(super) async fn delete(&self, volume: Typed<Volume>) -> Result<Next> {
        let Some(driver) = volume.metadata.annotations.get(PROVISIONED_BY).filter(|driver| self.serves(driver)) else {
            return Ok(Next::OnChange);
        };
        if volume.spec.persistent_volume_reclaim_policy != "Delete" || volume.claim_uid().is_none() {
            if volume.meta().is_terminating() {
                self.context.client.lift_finalizer(&volume.object, FINALIZER).await?;
            }
            return Ok(Next::OnChange);
        }
        if volume.status.phase != "Released" || self.is_attached(volume.name()) {
            return Ok(Next::OnChange);
        }
        if volume.meta().is_terminating() && !volume.meta().has_finalizer(FINALIZER) {
            return Ok(Next::OnChange);
        }
        let remove = async {
            let disk = volume.spec.csi.as_ref().filter(|csi| csi.driver == STANDARD_DRIVER.name);
            let Some((folders, disk)) = self.folders.as_ref().zip(disk) else { return Ok(()) };
            folders.delete(&disk.volume_handle).await.map_err(|error| format!("cannot remove its folder: {error}"))
        };
        let request = Request {
            operation: Operation::Delete,
            subject: &volume.object,
            part: "",
            plugin: StorageTimes::csi_plugin(driver),
            sources: &self.sources_of(&volume),
            obstacle: None,
        };
        match self.operations.perform(request, remove).await {
            Progress::Until(due) => Ok(Next::At(due)),
            Progress::Failed { cause, retry, is_new } => {
                if is_new {
                    self.events.warning(&volume.object, "VolumeFailedDelete", cause);
                }
                Ok(Next::At(retry))
            }
            Progress::Done => {
                if !volume.meta().is_terminating() {
                    self.context.client.delete(&volume.object).await?;
                }
                self.context.client.lift_finalizer(&volume.object, FINALIZER).await.map(|()| Next::OnChange)
            }
        }
    }
}

fn unsupported(claim: &Claim, driver: &str) -> Option<String> {
    let is_disk = SimulatedDriver::named(driver).is_some() && claim.spec.volume_mode != "Block";
    if claim.spec.selector.is_some() {
        Some("claim Selector is not supported".into())
    } else if is_disk && claim.has_mode("ReadWriteMany") {
        Some("a disk with a file system cannot be ReadWriteMany".into())
    } else if CLOUD_DRIVERS.iter().any(|it| it.name == driver)
        && claim.request().units() > MAX_CLOUD_GIBIBYTES * GIBIBYTE
    {
        Some(format!("a disk has at most {MAX_CLOUD_GIBIBYTES} GiB"))
    } else {
        None
    }
}

fn manifest(name: &str, claim: &Typed<Claim>, class: &Typed<Class>, driver: &str, site: &Site) -> Value {
    let term = |key, value| json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
    let (term, attributes) = match site {
        Site::Anywhere => (None, None),
        Site::Zone(zone) => (Some(term(ZONE, zone)), None),
        Site::Node(node) => (Some(term(Labels::HOSTNAME, node)), Some(json!({MADE_FOR_NODE: node}))),
    };
    let file_system = class.parameters.get("csi.storage.k8s.io/fstype").map_or("ext4", Text::as_str);
    let file_system = Some(file_system).filter(|_| claim.spec.volume_mode != "Block");
    json!({
        "apiVersion": "v1", "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": {PROVISIONED_BY: driver}, "finalizers": [FINALIZER]},
        "spec": {
            "accessModes": claim.spec.access_modes,
            "capacity": {"storage": size_for(claim, driver)},
            "claimRef": Volume::reference_to(&claim.object),
            "csi": {"driver": driver, "volumeHandle": name, "fsType": file_system, "volumeAttributes": attributes},
            "mountOptions": class.mount_options,
            "nodeAffinity": term.map(|term| json!({"required": {"nodeSelectorTerms": [term]}})),
            "persistentVolumeReclaimPolicy": class.reclaim_policy,
            "storageClassName": class.name(),
            "volumeAttributesClassName": Some(&claim.spec.volume_attributes_class_name).filter(|it| !it.is_empty()),
            "volumeMode": claim.spec.volume_mode,
        },
    })
}
