//! What a node tells the cluster of its drivers, and of the attached volumes that it still uses.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::{ApiError, Result};
use coracle_model::json::{Json, null_as_default};
use coracle_model::{Object, Resource, Text};
use coracle_scheduler::storage::{CSI_NODES, STANDARD_DRIVER};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::messages::{NodeInfo, Strings};
use super::registration::Refusal;
use super::{Csi, Held};

const NODE_IDS: &str = "csi.volume.kubernetes.io/nodeid";

/// In a CSINode.
#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    name: Text,
    #[serde(rename = "nodeID")]
    node_id: String,
    #[serde(deserialize_with = "null_as_default")]
    topology_keys: Vec<String>,
    allocatable: Option<Value>,
}

impl Entry {
    fn new(name: &Text, info: &NodeInfo) -> Self {
        Self {
            name: name.clone(),
            node_id: info.node_id.clone(),
            topology_keys: info.topology.segments.keys().cloned().collect(),
            allocatable: (info.max_volumes > 0).then(|| json!({"count": info.max_volumes.min(i32::MAX.into())})),
        }
    }
}

impl Csi {
    pub(super) fn node_object(&self) -> Option<Arc<Object>> {
        self.context.cache.object(&Resource::NODES.key("", self.node.clone()))
    }

    /// The labels stay when their driver leaves, as upstream's do.
    pub(super) async fn announce_topology(&self, segments: &Strings) -> std::result::Result<(), Refusal> {
        let node =
            self.node_object().ok_or_else(|| ApiError::not_found(&Resource::NODES.key("", self.node.clone())))?;
        for (key, reported) in segments {
            if let Some(existing) = node.meta.labels.get(key).filter(|existing| *existing != reported) {
                return Err(Refusal::Collision {
                    key: key.clone(),
                    reported: reported.clone(),
                    existing: existing.clone(),
                });
            }
        }
        let label =
            |node: &mut Value| segments.iter().for_each(|(key, it)| node.at("metadata").at("labels").set(key, &**it));
        Ok(self.context.client.edit(&node, label).await.map(drop)?)
    }

    /// The node agent makes the CSINode, and keeps the entry of the built-in driver.
    pub(super) async fn announce_drivers(&self) -> Result<()> {
        let _alone = self.announcing.lock().await;
        let (client, key) = (&self.context.client, CSI_NODES.key("", self.node.clone()));
        let wanted = Vec::from_iter(self.drivers.lock().iter().map(|(name, driver)| Entry::new(name, &driver.info)));
        let Some((node, listing)) = self.node_object().zip(self.context.cache.object(&key)) else {
            return if wanted.is_empty() { Ok(()) } else { Err(ApiError::not_found(&key)) };
        };
        // An entry cannot change, so an outdated one leaves in the first write and comes back in the second.
        for additions in [&[], &wanted[..]] {
            let update = |listing: &mut Value| {
                let stays = |it: &Entry| it.name == STANDARD_DRIVER.name || wanted.contains(it);
                let present = Vec::<Entry>::deserialize(&listing["spec"]["drivers"]).unwrap_or_default();
                let kept = present.iter().filter(|it| stays(it));
                let all = Vec::from_iter(kept.chain(additions.iter().filter(|it| !present.contains(it))));
                listing.at("spec").set("drivers", json!(all));
            };
            client.edit(&listing, update).await?;
        }
        let ids = BTreeMap::from_iter(wanted.iter().map(|entry| (&entry.name, &entry.node_id)));
        let ids = (!ids.is_empty()).then(|| json!(ids).to_string());
        client.edit(&node, |node| node.at("metadata").at("annotations").set(NODE_IDS, ids.clone())).await.map(drop)
    }

    /// A volume is not detached from a healthy node while it is listed.
    pub(super) async fn announce_use(&self) -> Result<()> {
        let _alone = self.announcing.lock().await;
        let Some(node) = self.node_object() else { return Ok(()) };
        let listed = |(id, held): (&super::VolumeId, &Held)| held.is_attached.then(|| id.on_nodes());
        let in_use = Some(Vec::from_iter(self.held.lock().iter().filter_map(listed))).filter(|it| !it.is_empty());
        self.context
            .client
            .edit_status(&node, |node| node.at("status").set("volumesInUse", in_use.clone()))
            .await
            .map(drop)
    }
}
