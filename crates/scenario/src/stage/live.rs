//! Any cluster that a kubeconfig leads to, in real time.

mod remote;
mod undo;
mod watch;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::{ApiError, Result};
use coracle_cluster::faults::Connection;
use coracle_diagnose::{Snapshot, Wanted};
use coracle_model::json::Json;
use coracle_model::selector::Selector;
use coracle_model::{Object, Resource, Revision, Text, World};
use http::Method;
pub use remote::Remote;
use remote::{APPLY, Answer, JSON, JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, encoded, if_found, path_of};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;
use undo::Undo;
use watch::{Progress, revision_of};

use super::{Heard, Patch, Stage, Style};
use crate::claim::{Need, Samples};
use crate::record::Record;
use crate::site::{Kind, Site};

const OPTIONS: &str = "fieldManager=coracle&fieldValidation=Strict";
/// How long a write may take to come back through its watch.
const ECHO_LIMIT: Duration = Duration::from_secs(10);
/// A new definition or namespace takes a moment until it is of use.
const APPLY_ATTEMPTS: usize = 25;
const APPLY_PAUSE: Duration = Duration::from_millis(200);

pub struct Live<'a> {
    remote: &'a Remote,
    site: &'a Site,
    world: World,
    writes: UnboundedSender<Heard>,
    progress: Arc<Progress>,
    /// The revision of the scenario's last write to each resource that is followed.
    written: RefCell<BTreeMap<Resource, Revision>>,
    undo: RefCell<Vec<Undo>>,
}

impl<'a> Live<'a> {
    pub fn new(remote: &'a Remote, site: &'a Site, world: World, writes: UnboundedSender<Heard>) -> Self {
        Self {
            remote,
            site,
            world,
            writes,
            progress: Arc::default(),
            written: RefCell::default(),
            undo: RefCell::default(),
        }
    }

    /// Deletes what the scenario has made and takes back what it has changed. Returns what that leaves.
    pub async fn clean_up(&self) -> Vec<String> {
        undo::all(self.undo.take(), self.remote, &self.world).await
    }

    fn path(&self, resource: Resource, namespace: &str, name: &str) -> Result<String> {
        let kind = self.site.kind(resource.as_str()).map_err(|flaw| ApiError::bad_request(flaw.message))?;
        Ok(path_of(&kind, namespace, name))
    }

    async fn write(&self, resource: Resource, method: Method, path: &str, style: &str, body: &Value) -> Result<Answer> {
        let answer = self.remote.call(method, path, Some((style, body))).await?;
        if let Some(last) = self.written.borrow_mut().get_mut(&resource) {
            *last = revision_of(&answer.body).max(*last);
        }
        Ok(answer)
    }

    /// Notes how to take the change back.
    async fn change(
        &self,
        resource: Resource,
        method: Method,
        path: &str,
        style: &str,
        body: &Value,
    ) -> Result<Answer> {
        let before = if method == Method::POST { None } else { if_found(self.remote.get(path).await)? };
        let force = if style == APPLY { "&force=true" } else { "" };
        let answer = self.write(resource, method.clone(), &format!("{path}?{OPTIONS}{force}"), style, body).await?;
        self.undo.borrow_mut().extend(match before {
            Some(before) => Undo::of_change(path, &before, &answer.body),
            None if method == Method::POST => {
                Undo::of_creation(&format!("{path}/{}", encoded(answer.body["metadata"]["name"].text())), &answer.body)
            }
            // Someone else may have made it since it was looked for.
            None => Undo::of_creation(path, &answer.body).filter(|_| answer.is_creation),
        });
        Ok(answer)
    }
}

impl Stage for Live<'_> {
    const READING_GAP: Duration = Duration::from_secs(1);

    fn world(&self) -> &World {
        &self.world
    }

    fn faults(&self) -> &impl Connection {
        self
    }

    async fn settle(&self) {
        let written = self.written.borrow().clone();
        tokio::select! {
            biased;
            () = self.progress.reach(&written) => {}
            () = self.world.sleep(ECHO_LIMIT) => self.written.borrow_mut().values_mut().for_each(|last| *last = 0),
        }
    }

    async fn pass(&self, duration: Duration) {
        self.world.sleep(duration).await;
    }

    async fn follow(&self, kind: &Kind) -> Result<()> {
        if !self.written.borrow().contains_key(&kind.resource()) {
            watch::start(kind, self.remote, &self.world, &self.writes, &self.progress).await?;
            self.written.borrow_mut().insert(kind.resource(), 0);
        }
        Ok(())
    }

    async fn apply(&self, kind: &Kind, mut object: Value) -> Result<Vec<String>> {
        ["resourceVersion", "uid", "managedFields"]
            .iter()
            .for_each(|member| drop(object.at("metadata").remove(member)));
        let (name, stated) = (object["metadata"]["name"].text(), object["metadata"]["namespace"].text());
        let path = path_of(kind, if stated.is_empty() { &self.site.namespace } else { stated }, name);
        let (method, style) = if name.is_empty() { (Method::POST, JSON) } else { (Method::PATCH, APPLY) };
        let is_early =
            |error: &ApiError| error.reason.code() == 404 || error.message.contains("serviceaccount \"default\"");
        let mut attempts = 1;
        loop {
            match self.change(kind.resource(), method.clone(), &path, style, &object).await {
                Err(error) if is_early(&error) && attempts < APPLY_ATTEMPTS => self.world.sleep(APPLY_PAUSE).await,
                outcome => return outcome.map(|answer| answer.warnings),
            }
            attempts += 1;
        }
    }

    async fn patch(&self, kind: &Kind, object: &Object, patch: &Patch) -> Result<Vec<String>> {
        let subresource = patch.subresource.map(|it| format!("/{}", it.name())).unwrap_or_default();
        let path = path_of(kind, object.namespace(), object.name()) + &subresource;
        let style = match patch.style {
            Style::Strategic => STRATEGIC_PATCH,
            Style::Merge => MERGE_PATCH,
            Style::Json => JSON_PATCH,
        };
        self.change(kind.resource(), Method::PATCH, &path, style, &patch.body).await.map(|answer| answer.warnings)
    }

    async fn delete(&self, kind: &Kind, object: &Object, grace_seconds: Option<i64>) -> Result<()> {
        let mut options = json!({"preconditions": {"uid": object.meta.uid}, "propagationPolicy": "Background"});
        options.set("gracePeriodSeconds", grace_seconds);
        let path = path_of(kind, object.namespace(), object.name());
        self.write(kind.resource(), Method::DELETE, &path, JSON, &options).await.map(drop)
    }

    async fn evict(&self, pod: &Object) -> Result<()> {
        let path = self.path(Resource::PODS, pod.namespace(), pod.name())?;
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()},
            "deleteOptions": {"preconditions": {"uid": pod.meta.uid}},
        });
        self.write(Resource::PODS, Method::POST, &format!("{path}/eviction"), JSON, &eviction).await.map(drop)
    }

    async fn metrics(&self) -> Result<Samples> {
        self.remote.text("/metrics").await.map(Samples)
    }

    async fn snapshot(&self, need: Need, _: &Record) -> Result<Snapshot> {
        self.remote.snapshot(if need == Need::Validation { Wanted::Validation } else { Wanted::Everything }).await
    }
}

impl Connection for Live<'_> {
    async fn get(&self, resource: Resource, name: &str) -> Result<Option<Value>> {
        if_found(self.remote.get(&self.path(resource, "", name)?).await)
    }

    async fn names(&self, resource: Resource, selector: &Selector) -> Result<Option<Vec<Text>>> {
        let path = format!("{}?labelSelector={}", self.path(resource, "", "")?, encoded(&selector.to_string()));
        let list = if_found(self.remote.get(&path).await)?;
        Ok(list.map(|list| list["items"].items().iter().map(|item| item["metadata"]["name"].text().into()).collect()))
    }

    async fn save(&self, fault: Value) -> Result<()> {
        let (method, name) = match fault["metadata"]["resourceVersion"] {
            Value::Null => (Method::POST, ""),
            _ => (Method::PUT, fault["metadata"]["name"].text()),
        };
        let path = self.path(Resource::NODE_FAULTS, "", name)?;
        self.change(Resource::NODE_FAULTS, method, &path, JSON, &fault).await.map(drop)
    }
}
