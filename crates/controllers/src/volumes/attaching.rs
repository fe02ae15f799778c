//! Keeps a VolumeAttachment for each node whose pods use a CSI volume, and takes it away when that is safe.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_api::{Result, unless_gone};
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{NodeState, PodState, Typed};
use coracle_model::{Object, Text};
use coracle_reconcile::Next;
use coracle_scheduler::storage::{Attachment, Claim, CsiSource, Driver, Metadata, Volume};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Volumes, node_key};

/// How long a node that does not answer is given to unmount a volume.
const FORCED_DETACH_SECONDS: i64 = 360;
const MANAGED: &str = "volumes.kubernetes.io/controller-managed-attach-detach";
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

/// Of one volume. As upstream's, the wait for a forced detach starts over after a restart.
#[derive(Clone, Default, PartialEq)]
pub struct Memory {
    /// By node.
    unwanted_since: BTreeMap<Text, Timestamp>,
    /// The nodes that want it and do not have it yet.
    waiting: BTreeSet<Text>,
    /// The failure that each of their pods was last told of, by UID.
    told: BTreeMap<Text, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeVolumes {
    metadata: Metadata,
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeStatus {
    volumes_in_use: Vec<Text>,
}

/// All of a node that bears on attaching. The default is that of a node that has gone.
#[derive(Default, PartialEq)]
pub struct Standing {
    is_managed: bool,
    is_ready: bool,
    is_out_of_service: bool,
    in_use: Vec<Text>,
}

pub fn standing_of(node: Option<&Arc<Object>>) -> Standing {
    let Some(node) = node else { return Standing::default() };
    let (state, volumes) = (node.view::<NodeState>(), node.view::<NodeVolumes>());
    Standing {
        is_managed: volumes.metadata.annotations.contains(MANAGED),
        is_ready: state.is_ready(),
        is_out_of_service: state.spec.taints.iter().any(|taint| taint.key == OUT_OF_SERVICE),
        in_use: volumes.status.volumes_in_use.clone(),
    }
}

type PodsByNode = BTreeMap<Text, Vec<Typed<PodState>>>;

impl Volumes {
    pub(super) async fn sync_attachments(self: Arc<Self>, name: Text) -> Result<Next> {
        let cache = &self.context.cache;
        let known = self.directory.lock().memories.remove(&name).unwrap_or_default();
        let mut attachments: Vec<Typed<Attachment>> =
            self.directory.lock().attachments.of(&name).filter_map(|name| cache.get("", name)).collect();
        let Some(volume) = cache.get::<Volume>("", &name) else {
            // Their names cannot be checked without the volume, but for their prefix.
            for orphan in attachments.iter().filter(|it| it.name().starts_with("csi-") && Attachment::holds(it)) {
                unless_gone(self.context.client.delete(&orphan.object).await)?;
            }
            return Ok(Next::OnChange);
        };
        let Some(csi) = &volume.spec.csi else { return Ok(Next::OnChange) };
        // Others are someone's own.
        attachments.retain(|it| *it.name() == Attachment::name_for(csi, &it.spec.node_name));
        let wanted = self.wanted_on(&volume, csi);

        let (now, mut memory) = (self.context.world.now(), Memory::default());
        for node in attachments.iter().map(|it| &it.spec.node_name).filter(|node| !wanted.contains_key(*node)) {
            memory.unwanted_since.insert(node.clone(), known.unwanted_since.get(node).copied().unwrap_or(now));
        }
        let mut holders: BTreeSet<_> = attachments.iter().map(|it| &it.spec.node_name).collect();
        let mut missing = Vec::new();
        for (node, pods) in &wanted {
            let attachment = attachments.iter().find(|it| it.spec.node_name == *node);
            if attachment.is_some_and(Attachment::holds) {
                for pod in pods.iter().filter(|_| known.waiting.contains(node)) {
                    let message = format!("AttachVolume.Attach succeeded for volume {name:?} ");
                    self.attach_events.normal(&pod.object, "SuccessfulAttachVolume", message);
                }
                continue;
            }
            memory.waiting.insert(node.clone());
            if attachment.is_none() && (volume.is_shareable() || holders.is_empty()) {
                holders.insert(node);
                missing.push(node);
            } else if let Some(failure) = failure_of(&name, attachment, &holders, &wanted) {
                for pod in pods {
                    if known.told.get(&pod.meta().uid) != Some(&failure) {
                        self.attach_events.warning(&pod.object, "FailedAttachVolume", &failure);
                    }
                    memory.told.insert(pod.meta().uid.clone(), failure.clone());
                }
            }
        }
        let unwanted_since = memory.unwanted_since.clone();
        if memory != Memory::default() {
            self.directory.lock().memories.insert(name.clone(), memory);
        }

        for node in missing {
            self.context.client.create(attachment_for(&name, csi, node)).await?;
        }
        let mut next = None;
        for attachment in &attachments {
            let due = self.settle(attachment, csi, unwanted_since.get(&attachment.spec.node_name).copied()).await?;
            next = next.into_iter().chain(due).min();
        }
        Ok(next.into())
    }

    fn wanted_on(&self, volume: &Typed<Volume>, csi: &CsiSource) -> PodsByNode {
        let cache = &self.context.cache;
        let attaches = cache.get::<Driver>("", &csi.driver).is_none_or(|driver| driver.attaches());
        let is_bound = |claim: &Arc<Object>| {
            let view = claim.view::<Claim>();
            view.is_bound() && view.spec.volume_name == *volume.name() && volume.is_meant_for(claim)
        };
        let claim = volume.claim().and_then(|claim| cache.object(&claim)).filter(|claim| attaches && is_bound(claim));
        let mut wanted = PodsByNode::new();
        for pod in claim.iter().flat_map(|claim| self.users_of(&claim.key)) {
            if standing_of(cache.object(&node_key(&pod.node_name)).as_ref()).is_managed {
                wanted.entry(pod.node_name.clone()).or_default().push(pod);
            }
        }
        wanted
    }

    /// Detaches an unwanted attachment, or returns when that will be forced.
    async fn settle(
        &self,
        attachment: &Typed<Attachment>,
        csi: &CsiSource,
        unwanted_since: Option<Timestamp>,
    ) -> Result<Option<Timestamp>> {
        let node = self.context.cache.object(&node_key(&attachment.spec.node_name));
        let (standing, id) = (standing_of(node.as_ref()), csi.id_on_nodes());
        let forced_at = unwanted_since.map(|since| time::after_seconds(since, FORCED_DETACH_SECONDS));
        let detaches = forced_at.is_some_and(|forced_at| match standing {
            Standing { is_out_of_service: true, .. } => true,
            Standing { is_ready: true, ref in_use, .. } => in_use.iter().all(|used| *used != id),
            _ => !attachment.status.attached || forced_at <= self.context.world.now(),
        });
        if detaches && !attachment.meta().is_terminating() {
            unless_gone(self.context.client.delete(&attachment.object).await)?;
        }
        Ok(forced_at.filter(|_| !detaches && !standing.is_ready))
    }
}

/// Why a node does not have the volume, unless it is merely on its way.
fn failure_of(
    volume: &str,
    attachment: Option<&Typed<Attachment>>,
    holders: &BTreeSet<&Text>,
    wanted: &PodsByNode,
) -> Option<String> {
    let Some(attachment) = attachment else {
        let users = holders.iter().filter_map(|node| wanted.get(*node)).flatten();
        let cause = match users.map(|pod| pod.name().as_str()).collect::<Vec<_>>().join(", ") {
            users if users.is_empty() => "exclusively attached to one node and can't be attached to another".to_owned(),
            users => format!("used by pod(s) {users}"),
        };
        return Some(format!("Multi-Attach error for volume {volume:?} Volume is already {cause}"));
    };
    let error = attachment.status.attach_error.as_ref().filter(|_| !attachment.meta().is_terminating())?;
    Some(format!("AttachVolume.Attach failed for volume {volume:?} : {}", error.message))
}

fn attachment_for(volume: &str, csi: &CsiSource, node: &str) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": Attachment::name_for(csi, node)},
        "spec": {"attacher": csi.driver, "nodeName": node, "source": {"persistentVolumeName": volume}},
    })
}
