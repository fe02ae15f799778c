//! The node's part in growing a volume, which comes after that of its driver's resizer.

use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::{Object, Quantity, conditions};
use coracle_scheduler::storage::Volume;
use serde_json::{Value, json};
use tonic::Code;

use super::messages::{Ability, CapacityRange, Expand};
use super::publishing::{Session, during};
use super::{Csi, Error, Order, Setback};

const STEP: &str = "MountVolume.NodeExpandVolume";
const STAGES: &str = "allocatedResourceStatuses";
const AWAITING_NODE: &str = "FileSystemResizePending";
const FAILED: &str = "NodeResizeError";

impl Setback {
    /// It has been told of already.
    pub fn is_of_growth(&self) -> bool {
        self.step == STEP
    }
}

impl Csi {
    /// The claim and its new size, if it waits for a node.
    pub(super) fn growth_of(&self, order: &Order) -> Option<(Arc<Object>, Quantity)> {
        let cache = &self.context.cache;
        let claim = cache.object(&order.terms.as_ref()?.claim).filter(|_| !order.source.read_only)?;
        let status = claim.to_value().remove("status");
        let waits = match status[STAGES]["storage"].text() {
            // An older resizer sets only the condition.
            "" => conditions::find(&status, AWAITING_NODE).is_some(),
            stage => matches!(stage, "NodeResizePending" | "NodeResizeInProgress"),
        };
        waits.then_some((claim, cache.get::<Volume>("", &order.name)?.size()))
    }

    pub(super) async fn expand(&self, session: &Session<'_>) -> Result<(), Setback> {
        let Session { order, .. } = session;
        let Some((claim, size)) = self.growth_of(order) else { return Ok(()) };
        let outcome = self.timed("volume_fs_resize", &order.id, Box::pin(self.grow(session, &claim, size))).await;
        let (severity, reason, message) = match &outcome {
            Ok(()) => {
                ("Normal", "FileSystemResizeSuccessful", format!("succeeded for volume {:?} {}", order.name, self.node))
            }
            Err(cause) => ("Warning", "VolumeResizeFailed", format!("failed for volume {:?} : {cause}", order.name)),
        };
        for subject in [&order.pod, &claim] {
            self.events.record(subject, "", severity, reason, format!("{STEP} {message}"));
        }
        match outcome {
            // It grows only while no pod has it, and that is no reason to keep it from this one.
            Err(Error::Call(error)) if error.code() == Code::FailedPrecondition => Ok(()),
            outcome => outcome.map_err(during(STEP)),
        }
    }

    async fn grow(&self, session: &Session<'_>, claim: &Object, size: Quantity) -> Result<(), Error> {
        let (Session { order, driver, capabilities }, client) = (session, &self.context.client);
        if !capabilities.include(Ability::Expand) {
            return Err(Error::CannotExpand);
        }
        let request = Expand {
            volume_id: order.id.handle.to_string(),
            volume_path: order.places.target.clone(),
            capacity: CapacityRange { required_bytes: size.units() },
            staging_path: order.staging_path(capabilities),
            capability: order.capability(capabilities),
            secrets: order.secrets(&self.context.cache, &order.source.node_expand_secret_ref)?,
        };
        client.edit_status(claim, |claim| claim.at("status").at(STAGES).set("storage", "NodeResizeInProgress")).await?;
        let outcome = driver.expand(request).await;
        let report = |claim: &mut Value| match (claim.at("status"), &outcome) {
            (status, Ok(_)) => {
                ["Resizing", "ControllerResizeError", AWAITING_NODE, FAILED]
                    .into_iter()
                    .for_each(|name| conditions::remove(status, name));
                status.at("capacity").set("storage", size.to_string());
                status.remove(STAGES);
            }
            // One condition for every attempt, or each would bring on the next at once.
            (status, Err(error)) if error.is_final() => {
                if conditions::find(status, FAILED).is_none() {
                    let message = format!("failed to expand pvc with {error}");
                    let condition =
                        json!({"type": FAILED, "status": "True", "message": message, "lastProbeTime": null});
                    conditions::set(status, condition, self.context.world.now());
                }
                if matches!(error.code(), Code::InvalidArgument | Code::NotFound | Code::OutOfRange) {
                    status.at(STAGES).set("storage", "NodeResizeInfeasible");
                }
            }
            _ => {}
        };
        client.edit_status(claim, report).await?;
        Ok(outcome.map(drop)?)
    }
}
