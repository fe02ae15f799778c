//! Has drivers unpublish what a pod has left, and unstage what no pod uses. They are asked until they have.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use coracle_model::{Object, Text};
use futures_util::future::join_all;

use super::messages::Undo;
use super::records::{self, Record, VolumeId};
use super::{Csi, Error};
use crate::retry;

impl Csi {
    /// Returns when every volume of the pod is unpublished, or the node is leaving. `pod` is for events.
    pub async fn withdraw(self: &Arc<Self>, pod_uid: &Text, pod: Option<&Arc<Object>>) {
        let used = Vec::from_iter(
            self.held.lock().iter().filter(|(_, volume)| volume.users.contains(pod_uid)).map(|(id, _)| id.clone()),
        );
        let leave = async |id: VolumeId| {
            self.insist(
                || self.telling_of_delay(pod, &id, "unmount", Box::pin(self.unpublish(&id, pod_uid))),
                |name, cause| {
                    let message = format!("UnmountVolume.TearDown failed for volume {name:?} : {cause}");
                    pod.inspect(|pod| self.events.warning(pod, "FailedUnmount", message));
                },
            )
            .await;
            self.spawn(self.clone().retire(id));
        };
        self.closing.run_until_cancelled(join_all(used.into_iter().map(leave))).await;
    }

    pub(super) async fn retire(self: Arc<Self>, id: VolumeId) {
        let tell = |name: &str, cause: &Error| {
            let message = format!("UnmountVolume.UnmountDevice failed for volume {name:?} : {cause}");
            self.node_object().inspect(|node| self.events.warning(node, "FailedUnmount", message));
        };
        self.insist(|| self.unstage(&id), tell).await;
    }

    /// A failure names the volume.
    async fn insist<F: Future<Output = Result<(), (Text, Error)>>>(
        &self,
        attempt: impl Fn() -> F,
        tell: impl Fn(&str, &Error),
    ) {
        for failures in 1.. {
            let registered = self.registered.notified();
            let Err((name, cause)) = attempt().await else { return };
            // After a restart, a driver takes a moment to register.
            if failures > 1 || !matches!(cause, Error::NotRegistered(_)) {
                tell(&name, &cause);
            }
            tokio::select! {
                biased;
                () = registered => {}
                () = self.context.world.sleep(retry::delay(failures)) => {}
            }
        }
    }

    async fn unpublish(&self, id: &VolumeId, pod_uid: &Text) -> Result<(), (Text, Error)> {
        let Some(turn) = self.turn_of(id) else { return Ok(()) };
        let mut done = turn.lock().await;
        for (file, record) in records::publications(&self.folder, pod_uid).into_iter().filter(|(_, it)| it.id == *id) {
            let call = async {
                self.driver(&id.driver)?.unpublish(undo(&record)).await?;
                self.strike(&record, &file)
            };
            self.timed("volume_unmount", id, call).await.map_err(|cause| (record.name.clone(), cause))?;
        }
        done.published_for.remove(pod_uid);
        self.held.lock().get_mut(id).map(|volume| volume.users.remove(pod_uid));
        Ok(())
    }

    /// Unless a pod uses it.
    async fn unstage(&self, id: &VolumeId) -> Result<(), (Text, Error)> {
        let Some(turn) = self.turn_of(id) else { return Ok(()) };
        let mut done = turn.lock().await;
        let is_unused = |volume: &super::Held| volume.users.is_empty() && Arc::ptr_eq(&volume.turn, &turn);
        if !self.held.lock().get(id).is_some_and(is_unused) {
            return Ok(());
        }
        done.is_staged = false;
        let file = self.on_machine(&id.staging_record());
        if let Some(record) = Record::read(&file) {
            let call = async {
                self.driver(&id.driver)?.unstage(undo(&record)).await?;
                self.strike(&record, &file)
            };
            self.timed("unmount_device", id, call).await.map_err(|cause| (record.name.clone(), cause))?;
        }
        self.held.lock().entry(id.clone()).or_default().is_attached = false;
        self.announce_use().await.map_err(|cause| (id.handle.clone(), cause.into()))?;
        self.held.lock().retain(|other, volume| other != id || !is_unused(volume));
        Ok(())
    }

    /// Removes a record, and those of its folders that are empty: what else is there is the driver's.
    fn strike(&self, record: &Record, file: &Path) -> Result<(), Error> {
        fs::remove_file(file)?;
        let place = self.on_machine(&record.path);
        for folder in [Some(&*place), place.parent(), file.parent()].into_iter().flatten() {
            drop(fs::remove_dir(folder));
        }
        Ok(())
    }
}

fn undo(record: &Record) -> Undo {
    Undo { volume_id: record.id.handle.to_string(), path: record.path.clone() }
}
