//! Grows a disk, and then its file system once a node has it.

use coracle_api::Result;
use coracle_model::json::Json;
use coracle_model::views::Typed;
use coracle_model::{Quantity, conditions};
use coracle_reconcile::Next;
use coracle_scheduler::storage::{Claim, Volume};
use serde_json::{Value, json};

use super::operations::{Operation, Progress, Request};
use super::provisioner::size_for;
use super::{Disks, StorageTimes};

/// A claim's condition, and the same in `allocatedResourceStatuses`.
type Stage = (&'static str, &'static str);

const RESIZING: Stage = ("Resizing", "ControllerResizeInProgress");
const AWAITING_NODE: Stage = ("FileSystemResizePending", "NodeResizePending");

impl Disks {
    pub(super) async fn expand(&self, claim: Typed<Claim>) -> Result<Next> {
        let Some(volume) = self.context.cache.get::<Volume>("", &claim.spec.volume_name) else {
            return Ok(Next::OnChange);
        };
        let Some(driver) = volume.spec.csi.as_ref().map(|csi| &csi.driver) else { return Ok(Next::OnChange) };
        if !self.serves(driver) {
            let message = "waiting for an external controller to expand this PVC";
            self.events.normal(&claim.object, "ExternalExpanding", message);
            return Ok(Next::OnChange);
        }
        let (name, size) = (volume.name(), size_for(&claim, driver).max(volume.size()));
        if volume.size() < size {
            if self.report(&claim, Some(RESIZING), size).await? {
                self.events.normal(&claim.object, "Resizing", format!("External resizer is resizing volume {name}"));
            }
            match self.operations.pursue(Request {
                operation: Operation::Expand,
                subject: &claim.object,
                part: &size.to_string(),
                plugin: StorageTimes::csi_plugin(driver),
                sources: &self.sources_of(&volume),
                obstacle: None,
            }) {
                Progress::Until(due) => return Ok(Next::At(due)),
                Progress::Failed { cause, retry, is_new } => {
                    if is_new {
                        let message = format!("resize volume {name:?} by resizer {driver:?} failed: {cause}");
                        self.events.warning(&claim.object, "VolumeResizeFailed", message);
                    }
                    return Ok(Next::At(retry));
                }
                Progress::Done => {}
            }
            let grow = |volume: &mut Value| volume.at("spec").at("capacity").set("storage", size.to_string());
            self.context.client.edit(&volume.object, grow).await?;
        }
        if claim.spec.volume_mode == "Block" || !self.attaches(driver) || self.is_attached(name) {
            self.report(&claim, None, size).await?;
            let message = format!("MountVolume.NodeExpandVolume succeeded for volume {name:?}");
            self.events.normal(&claim.object, "FileSystemResizeSuccessful", message);
        } else if self.report(&claim, Some(AWAITING_NODE), size).await? {
            self.events.normal(
                &claim.object,
                "FileSystemResizeRequired",
                "Require file system resize of volume on node",
            );
        }
        Ok(Next::OnChange)
    }

    /// With no stage, the claim has its new size. Returns whether that was news.
    async fn report(&self, claim: &Typed<Claim>, stage: Option<Stage>, size: Quantity) -> Result<bool> {
        let report = |claim: &mut Value| {
            let status = claim.at("status");
            for (past, _) in [RESIZING, AWAITING_NODE].into_iter().filter(|other| Some(*other) != stage) {
                conditions::remove(status, past);
            }
            status.at("allocatedResources").set("storage", size.to_string());
            status.set("allocatedResourceStatuses", stage.map(|(_, stage)| json!({"storage": stage})));
            match stage {
                Some((name, _)) => {
                    let condition = json!({"type": name, "status": "True", "lastProbeTime": null});
                    conditions::set(status, condition, self.context.world.now());
                }
                None => status.at("capacity").set("storage", size.to_string()),
            }
        };
        Ok(self.context.client.edit_status(&claim.object, report).await?.revision != claim.object.revision)
    }
}
