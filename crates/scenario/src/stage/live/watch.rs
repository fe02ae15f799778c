//! Follows one resource of a live cluster.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::Result;
use coracle_model::json::Json;
use coracle_model::{Key, Object, Resource, Revision, Text, World};
use coracle_store::Change;
use futures_util::StreamExt;
use kube::core::WatchEvent;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;

use super::remote::{Remote, path_of};
use crate::site::Kind;
use crate::stage::Heard;

/// It ends before the client would take its silence for a fault.
const WATCH: &str = "watch=true&allowWatchBookmarks=true&timeoutSeconds=25";
const PAUSE: Duration = Duration::from_secs(1);

/// How far each resource has been heard.
#[derive(Default)]
pub struct Progress {
    revisions: Mutex<BTreeMap<Resource, Revision>>,
    moved: Notify,
}

impl Progress {
    pub async fn reach(&self, wanted: &BTreeMap<Resource, Revision>) {
        loop {
            let moved = self.moved.notified();
            if wanted.iter().all(|(resource, revision)| self.of(*resource) >= *revision) {
                return;
            }
            moved.await;
        }
    }

    fn of(&self, resource: Resource) -> Revision {
        self.revisions.lock().get(&resource).copied().unwrap_or_default()
    }

    fn note(&self, resource: Resource, revision: Revision) {
        self.revisions.lock().insert(resource, revision);
        self.moved.notify_waiters();
    }
}

pub fn revision_of(object: &Value) -> Revision {
    object["metadata"]["resourceVersion"].text().parse().unwrap_or_default()
}

struct Watch {
    resource: Resource,
    /// The `kind` and `apiVersion`, which the items of a list lack.
    stamp: (Text, Text),
    path: String,
    remote: Remote,
    world: World,
    writes: UnboundedSender<Heard>,
    progress: Arc<Progress>,
    known: BTreeMap<Key, Arc<Object>>,
}

/// Returns once the current objects have been sent to `writes`.
pub async fn start(
    kind: &Kind,
    remote: &Remote,
    world: &World,
    writes: &UnboundedSender<Heard>,
    progress: &Arc<Progress>,
) -> Result<()> {
    let mut watch = Watch {
        resource: kind.resource(),
        stamp: (kind.names.name.clone(), kind.api_version.clone()),
        path: path_of(kind, "", ""),
        remote: remote.clone(),
        world: world.clone(),
        writes: writes.clone(),
        progress: progress.clone(),
        known: BTreeMap::new(),
    };
    watch.list(true).await?;
    world.spawn(async move {
        loop {
            if watch.stream().await.is_none() {
                watch.world.sleep(PAUSE).await;
                // If this fails, so does the next stream.
                _ = watch.list(false).await;
            }
        }
    });
    Ok(())
}

impl Watch {
    async fn list(&mut self, is_old: bool) -> Result<()> {
        let list = self.remote.get(&self.path).await?;
        let mut gone = std::mem::take(&mut self.known);
        list["items"].items().iter().for_each(|item| self.tell(item.clone(), false, is_old));
        gone.retain(|key, _| !self.known.contains_key(key));
        gone.into_values().for_each(|object| self.send(object, true, false));
        self.progress.note(self.resource, revision_of(&list));
        Ok(())
    }

    /// Nothing if it has broken off.
    async fn stream(&mut self) -> Option<()> {
        let path = format!("{}?{WATCH}&resourceVersion={}", self.path, self.progress.of(self.resource));
        let request = http::Request::get(path).body(Vec::new()).ok()?;
        let mut events = pin!(self.remote.client.request_events::<Value>(request).await.ok()?);
        while let Some(event) = events.next().await {
            let (object, deleted) = match event.ok()? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, false),
                WatchEvent::Deleted(object) => (object, true),
                WatchEvent::Bookmark(bookmark) => {
                    self.progress.note(self.resource, bookmark.metadata.resource_version.parse().ok()?);
                    continue;
                }
                WatchEvent::Error(_) => return None,
            };
            let revision = revision_of(&object);
            self.tell(object, deleted, false);
            self.progress.note(self.resource, revision);
        }
        Some(())
    }

    fn tell(&mut self, mut value: Value, deleted: bool, is_old: bool) {
        value.set("kind", self.stamp.0.as_str());
        value.set("apiVersion", self.stamp.1.as_str());
        value.at("metadata").remove("managedFields");
        let Ok(mut object) = Object::new(self.resource, &value) else { return };
        object.revision = revision_of(&value);
        let object = Arc::new(object);
        if deleted {
            self.known.remove(&object.key)
        } else {
            self.known.insert(object.key.clone(), object.clone())
        };
        self.send(object, deleted, is_old);
    }

    fn send(&self, object: Arc<Object>, deleted: bool, is_old: bool) {
        let change = Change { object, previous: None, deleted };
        // The scenario may have ended.
        _ = self.writes.send(Heard { at: self.world.now(), change, is_old });
    }
}
