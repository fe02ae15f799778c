//! A fresh cluster in this process, in virtual time.

use std::time::Duration;

use coracle_api::{ApiError, DeleteOptions, Mutation, Result};
use coracle_cluster::faults::Connection;
use coracle_cluster::{Cluster, Settings, StartError, Surroundings, apply};
use coracle_diagnose::Snapshot;
use coracle_model::{Imported, Object, Resource, World};
use coracle_store::Store;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use super::{Heard, Patch, Stage, Style};
use crate::claim::{Need, Samples};
use crate::record::Record;
use crate::script::Script;
use crate::site::Kind;

pub struct Simulated(pub Cluster);

impl Simulated {
    /// `writes` gets every write, from the first.
    pub async fn start(world: &World, script: &Script, writes: UnboundedSender<Heard>) -> Result<Self, StartError> {
        let (store, clock) = (Store::in_memory(world), world.clone());
        // A twin's copies tell of nothing that has happened in the scenario.
        let imported = script.twin.as_ref().map(|twin| twin.record.view::<Imported>());
        store.follow(move |batch| {
            let heard = batch.iter().map(|change| {
                let is_old =
                    change.previous.is_none() && imported.as_ref().is_some_and(|it| it.has(&change.object.meta.uid));
                Heard { at: clock.now(), change: change.clone(), is_old }
            });
            // The scenario may have ended.
            heard.for_each(|heard| drop(writes.send(heard)));
        });
        let manifests = script.setting.iter().map(|(_, manifest)| manifest.clone()).collect();
        let leases_are_read = script.kinds.iter().any(|kind| kind.resource() == Resource::LEASES);
        let settings = Settings {
            nodes: script.nodes,
            twin: script.twin.clone(),
            manifests,
            leases_are_read,
            ..Settings::default()
        };
        Cluster::start(world, store, &settings, Surroundings::default()).await.map(Self)
    }
}

impl Stage for Simulated {
    const READING_GAP: Duration = Duration::ZERO;

    fn world(&self) -> &World {
        self.0.world()
    }

    fn faults(&self) -> &impl Connection {
        &self.0.client
    }

    async fn settle(&self) {
        self.world().settle().await;
    }

    async fn pass(&self, duration: Duration) {
        self.world().advance(duration).await;
    }

    async fn follow(&self, _: &Kind) -> Result<()> {
        Ok(())
    }

    async fn apply(&self, _: &Kind, object: Value) -> Result<Vec<String>> {
        apply::one(&self.0.client, object).await
    }

    async fn patch(&self, _: &Kind, object: &Object, patch: &Patch) -> Result<Vec<String>> {
        let request = self.0.client.request(&object.key)?.with_subresource(patch.subresource);
        let change = match patch.style {
            Style::Strategic => coracle_api::Patch::Strategic(patch.body.clone()),
            Style::Merge => coracle_api::Patch::Merge(patch.body.clone()),
            Style::Json => coracle_api::Patch::json(patch.body.clone())?,
        };
        self.0.api().update(&request, Mutation::Patch(change)).await.map(|_| request.take_warnings())
    }

    async fn delete(&self, _: &Kind, object: &Object, grace_period_seconds: Option<i64>) -> Result<()> {
        let propagation_policy = Some(coracle_api::Propagation::Background);
        let options = DeleteOptions { grace_period_seconds, propagation_policy, ..DeleteOptions::default() };
        self.0.client.delete_with(object, options).await.map(drop)
    }

    async fn evict(&self, pod: &Object) -> Result<()> {
        self.0.client.evict(pod).await
    }

    async fn metrics(&self) -> Result<Samples> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.0.api().metrics()).map_err(ApiError::internal)?;
        Ok(Samples(text))
    }

    async fn snapshot(&self, _: Need, record: &Record) -> Result<Snapshot> {
        Ok(Snapshot::whole("scenario", self.world().now(), record.all().cloned()))
    }
}
