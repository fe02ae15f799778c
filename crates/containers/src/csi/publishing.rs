//! Has a driver stage a volume on the node, and publish it for a pod.

use std::path::Path;
use std::{fs, io};

use super::messages::{Capabilities, Nothing, Publish, Stage};
use super::records::Record;
use super::socket::{CallError, Socket};
use super::{Csi, Done, Error, Order, Setback};

/// A kubelet's words for the two steps.
struct Steps {
    stage: &'static str,
    publish: &'static str,
}

const OF_FILE_SYSTEM: Steps = Steps { stage: "MountVolume.MountDevice", publish: "MountVolume.SetUp" };
const OF_DEVICE: Steps = Steps { stage: "MapVolume.SetUpDevice", publish: "MapVolume.MapPodDevice" };

/// A driver that has answered, and the order for it.
pub(super) struct Session<'a> {
    pub order: &'a Order,
    pub driver: Socket,
    pub capabilities: Capabilities,
}

pub struct Published {
    /// The driver has not given the files to the pod's `fsGroup`, and wants the node to.
    pub leaves_group_to_node: bool,
}

fn steps(order: &Order) -> Steps {
    if order.is_block() { OF_DEVICE } else { OF_FILE_SYSTEM }
}

/// It does not look at one that is there, as what is mounted on that may hang, or be broken and the driver's to mend.
fn create_mount_point(path: &Path) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::create_dir(path).or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

pub(super) fn during(step: &'static str) -> impl Fn(Error) -> Setback {
    move |cause| Setback { step, cause }
}

impl Csi {
    /// Once this has been called, [`Self::withdraw`] must be.
    pub async fn publish(&self, order: &Order) -> Result<Published, Setback> {
        // Each wrapper would double its size.
        let work = self.telling_of_delay(Some(&order.pod), &order.id, "mount", Box::pin(self.set_up(order)));
        let outcome = self.closing.run_until_cancelled(self.timed("volume_mount", &order.id, work)).await;
        outcome.unwrap_or_else(|| Err(during(steps(order).publish)(Error::Leaving)))
    }

    /// For a volume that the pod has: publishes it again if its driver wants that, and grows it if its claim does.
    pub async fn keep_up(&self, order: &Order) -> Result<(), Setback> {
        let (step, uid) = (steps(order).publish, &order.pod.meta.uid);
        let has_work = order.is_republished() || self.growth_of(order).is_some();
        let Some(turn) = self.turn_of(&order.id).filter(|_| has_work) else { return Ok(()) };
        let _turn = turn.lock().await;
        if !self.held.lock().get(&order.id).is_some_and(|volume| volume.users.contains(uid)) {
            return Ok(());
        }
        let session = self.session(order).await.map_err(during(step))?;
        if order.is_republished() {
            self.publish_once(&session).await.map_err(during(step))?;
        }
        self.expand(&session).await
    }

    async fn session<'a>(&self, order: &'a Order) -> Result<Session<'a>, Error> {
        order.check_mode()?;
        let driver = self.driver(&order.id.driver)?;
        Ok(Session { order, capabilities: driver.capabilities().await?, driver })
    }

    async fn set_up(&self, order: &Order) -> Result<Published, Setback> {
        let (Steps { stage, publish }, uid) = (steps(order), &order.pod.meta.uid);
        let session = self.session(order).await.map_err(during(if order.terms.is_some() { stage } else { publish }))?;
        let turn = {
            let mut held = self.held.lock();
            let volume = held.entry(order.id.clone()).or_default();
            volume.users.insert(uid.clone());
            volume.turn.clone()
        };
        let mut done = turn.lock().await;
        self.stage(&session, &mut done).await.map_err(during(stage))?;
        if !done.published_for.contains(uid) {
            self.publish_once(&session).await.map_err(during(publish))?;
            done.published_for.insert(uid.clone());
        }
        self.expand(&session).await?;
        Ok(Published { leaves_group_to_node: order.leaves_group_to_node(&session.capabilities) })
    }

    async fn stage(&self, Session { order, driver, capabilities }: &Session<'_>, done: &mut Done) -> Result<(), Error> {
        if order.attachment().is_some() {
            self.held.lock().entry(order.id.clone()).or_default().is_attached = true;
            self.announce_use().await?;
        }
        let (cache, staging_path) = (&self.context.cache, order.staging_path(capabilities));
        if done.is_staged || staging_path.is_empty() {
            return Ok(());
        }
        let record = order.record(&staging_path);
        let request = Stage {
            volume_id: order.id.handle.to_string(),
            publish_context: order.publish_context(cache)?,
            capability: order.capability(capabilities),
            secrets: order.secrets(cache, &order.source.node_stage_secret_ref)?,
            volume_context: order.source.volume_attributes.clone(),
            staging_path,
        };
        create_mount_point(&self.on_machine(&record.path))?;
        self.on_record(&record, &order.id.staging_record(), driver.stage(request)).await?;
        done.is_staged = true;
        Ok(())
    }

    async fn publish_once(&self, Session { order, driver, capabilities }: &Session<'_>) -> Result<(), Error> {
        let (cache, target) = (&self.context.cache, &order.places.target);
        let request = Publish {
            volume_id: order.id.handle.to_string(),
            publish_context: order.publish_context(cache)?,
            staging_path: order.staging_path(capabilities),
            target_path: target.clone(),
            capability: order.capability(capabilities),
            read_only: order.source.read_only,
            secrets: order.secrets(cache, &order.source.node_publish_secret_ref)?,
            volume_context: order.volume_context(),
        };
        // The driver makes the target itself.
        self.on_machine(target).parent().map(fs::create_dir_all).transpose()?;
        self.on_record(&order.record(target), &order.places.target_record, driver.publish(request)).await
    }

    /// The record stays unless it is certain that there is nothing to undo.
    async fn on_record(
        &self,
        record: &Record,
        file: &str,
        call: impl Future<Output = Result<Nothing, CallError>>,
    ) -> Result<(), Error> {
        let file = self.on_machine(file);
        let is_new = !file.exists();
        if is_new {
            record.write(&file)?;
        }
        let outcome = call.await;
        if is_new && outcome.as_ref().is_err_and(CallError::is_final) {
            fs::remove_file(file)?;
        }
        Ok(outcome.map(drop)?)
    }
}
