//! Carries out the VolumeAttachments of simulated drivers.

use coracle_api::Result;
use coracle_model::json::Json;
use coracle_model::views::Typed;
use coracle_model::{Resource, time};
use coracle_reconcile::Next;
use coracle_scheduler::storage::{Attachment, Volume};
use serde_json::{Value, json};

use super::operations::{Operation, Progress, Request};
use super::{Disks, StorageTimes};

/// It keeps an attachment until its disk is detached.
const FINALIZER: &str = "external-attacher/simulated";

impl Disks {
    pub(super) async fn serve_attachment(&self, attachment: Typed<Attachment>) -> Result<Next> {
        let (client, object, driver) = (&self.context.client, &attachment.object, &attachment.spec.attacher);
        let (is_leaving, is_held) = (object.meta.is_terminating(), object.meta.has_finalizer(FINALIZER));
        let has_work = if is_leaving { is_held } else { !attachment.status.attached && self.serves(driver) };
        if !has_work {
            return Ok(Next::OnChange);
        } else if !is_held {
            let hold = |it: &mut Value| it.at("metadata").push_to("finalizers", FINALIZER);
            return client.edit(object, hold).await.map(|_| Next::OnChange);
        }
        let volume = self.context.cache.get::<Volume>("", attachment.volume());
        let progress = self.operations.pursue(Request {
            operation: if is_leaving { Operation::Detach } else { Operation::Attach },
            subject: object,
            part: "",
            plugin: StorageTimes::csi_plugin(driver),
            sources: &volume.as_ref().map(|volume| self.sources_of(volume)).unwrap_or_default(),
            obstacle: self.obstacle_to(&attachment, volume.as_ref()).filter(|_| !is_leaving),
        });
        match progress {
            Progress::Until(due) => return Ok(Next::At(due)),
            Progress::Failed { cause, retry, .. } => {
                let field = if is_leaving { "detachError" } else { "attachError" };
                let error = json!({"message": cause, "time": time::format(self.context.world.now())});
                let report = |it: &mut Value| {
                    if it["status"][field]["message"] != cause {
                        it.at("status").set(field, error.clone());
                    }
                };
                return client.edit_status(object, report).await.map(|_| Next::At(retry));
            }
            Progress::Done if is_leaving => self.context.client.lift_finalizer(object, FINALIZER).await?,
            Progress::Done => drop(client.edit_status(object, |it| it.set("status", json!({"attached": true}))).await?),
        }
        Ok(Next::OnChange)
    }

    fn obstacle_to(&self, attachment: &Attachment, volume: Option<&Typed<Volume>>) -> Option<String> {
        let (name, driver) = (&attachment.spec.node_name, &attachment.spec.attacher);
        match (volume, self.context.cache.object(&Resource::NODES.key("", name.clone()))) {
            (None, _) => Some(format!("persistentvolume {:?} not found", attachment.volume())),
            (_, None) => Some(format!("node {name:?} not found")),
            _ if self.is_missing_from(name, driver) => Some(format!("CSINode {name} does not contain driver {driver}")),
            (Some(volume), Some(node)) => {
                (!volume.reaches(&node.meta.labels)).then(|| format!("the disk is not in the zone of node {name:?}"))
            }
        }
    }
}
