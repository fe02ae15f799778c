//! Scans the cluster, and carries out the plans for growing and shrinking it.
//!
//! A scan comes one `scanInterval` after a change that could matter, or when a timer runs out, and never otherwise.

mod census;
mod daemons;
mod failures;
mod growing;
mod mirror;
mod news;
mod shrinking;
mod status;
mod taints;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use census::Census;
pub use census::state_of;
use coracle_api::{Reason, Result};
use coracle_model::fleet::{AutoscalerSettings, InstanceGroup};
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::Typed;
use coracle_model::world::Chance;
use coracle_model::{Key, Text};
use coracle_reconcile::{Context, Next, Queue};
use coracle_scheduler::Pod;
use coracle_scheduler::storage::PLACEMENT_RESOURCES;
use mirror::Mirror;
use news::News;
use parking_lot::Mutex;
use serde_json::Value;
pub use taints::settled;

use crate::provider::Providers;
use crate::reporter::Reporter;
use crate::scale_up::Verdict;
use crate::{scale_down, scale_up};

struct Autoscaler {
    context: Context,
    providers: Arc<Providers>,
    reporter: Arc<Reporter>,
    /// Shared with the commit path, so never held for long.
    news: Arc<Mutex<News>>,
    memory: Mutex<Memory>,
}

/// Nothing here needs to survive a restart.
struct Memory {
    mirror: Mirror,
    chance: Chance,
    /// What each unhelped pod has been told, by UID, so that it is told once.
    told: BTreeMap<Text, String>,
}

pub fn start(context: &Context, providers: Arc<Providers>, reporter: Arc<Reporter>) {
    let (queue, news) = (Queue::default(), Arc::new(Mutex::new(News::default())));
    let (changed, heard, world) = (queue.clone(), news.clone(), context.world.clone());
    context.cache.listen(&[&news::WATCHED[..], &PLACEMENT_RESOURCES].concat(), move |_, change| {
        if heard.lock().hear(change, &world) {
            changed.add(());
        }
    });
    let memory = Memory { mirror: Mirror::default(), chance: context.world.chance("expander"), told: BTreeMap::new() };
    let autoscaler =
        Arc::new(Autoscaler { context: context.clone(), providers, reporter, news, memory: Mutex::new(memory) });
    context.run("autoscaler", queue, move |()| autoscaler.clone().scan_when_due());
}

impl Autoscaler {
    async fn scan_when_due(self: Arc<Self>) -> Result<Next> {
        let (settings, now) = (crate::settings(&self.context.cache), self.context.world.now());
        if self.news.lock().begin_scan(now, settings.scan_interval) {
            let alarm = self.scan(&settings, now).await.unwrap_or_else(|error| {
                if !matches!(error.reason, Reason::NotFound | Reason::Conflict | Reason::ServiceUnavailable) {
                    tracing::warn!(%error, "the autoscaler will scan again");
                }
                Some(time::after(now, settings.scan_interval))
            });
            self.news.lock().alarm = alarm;
        }
        Ok(self.news.lock().due(settings.scan_interval).into())
    }

    /// Returns when the next timer runs out.
    async fn scan(&self, settings: &AutoscalerSettings, now: Timestamp) -> Result<Option<Timestamp>> {
        let count = || Census::take(&self.context.cache, settings, now);
        let census = count();
        if census.autoscaled().next().is_none() {
            return self.rest(&census, settings).await.map(|()| None);
        }
        // A policy that refuses the ConfigMap must not stop the scaling.
        let opened = self.open_status().await;
        self.give_up_on_failures(&census, settings).await?;
        let unschedulable = self.pods_to_help(&census);
        let daemons = if unschedulable.is_empty() { Vec::new() } else { daemons::foresee(&self.context).await };
        // Each stage sees what the one before it wrote.
        let census = count();
        let (growth, shrinkage) = self.plan(&census, &unschedulable, daemons, settings);
        let grown = self.grow(&census, &growth, settings).await;
        let shrunk = self.shrink(&census, &shrinkage).await;
        let census = count();
        self.publish(&census, &growth, &shrinkage, settings).await.and(opened).and(grown).and(shrunk)?;

        let delays = growth.verdicts.values().filter_map(|verdict| match verdict {
            Verdict::Delayed(until) => Some(*until),
            _ => None,
        });
        Ok(census.timers(settings).chain(delays).chain(shrinkage.expiry()).filter(|timer| *timer > now).min())
    }

    /// Those that were pending in a twin's original bring no node until some group has changed.
    fn pods_to_help(&self, census: &Census) -> BTreeSet<Key> {
        let (cache, mut pods) = (&self.context.cache, self.news.lock().unschedulable());
        if let Some(imported) = cache.imported().filter(|_| census.autoscaled().all(|it| it.is_as_imported)) {
            pods.retain(|key| cache.object(key).is_none_or(|pod| !imported.has(&pod.meta.uid)));
        }
        pods
    }

    fn plan(
        &self,
        census: &Census,
        unschedulable: &BTreeSet<Key>,
        daemons: Vec<Pod>,
        settings: &AutoscalerSettings,
    ) -> (scale_up::Plan, scale_down::Plan) {
        let cache = &self.context.cache;
        let Memory { mirror, chance, .. } = &mut *self.memory.lock();
        let changed = self.news.lock().take_backlog();
        let snapshot = mirror.catch_up(cache, changed);
        let situation = self.for_scale_up(census, snapshot, unschedulable, daemons, settings);
        let mut pending: Vec<Pod> = situation.unschedulable.clone();
        let growth = scale_up::plan(situation, settings, chance);
        pending.retain(|pod| {
            matches!(
                growth.verdicts.get(&pod.key),
                Some(Verdict::Fits(_) | Verdict::Delayed(_) | Verdict::AwaitsPreemption(_))
            )
        });
        let shrinkage = self.plan_scale_down(census, snapshot, pending, !growth.growths.is_empty(), settings);
        (growth, shrinkage)
    }

    /// With no group to scale, it leaves no trace and keeps nothing in memory.
    async fn rest(&self, census: &Census, settings: &AutoscalerSettings) -> Result<()> {
        self.news.lock().rest();
        self.memory.lock().mirror = Mirror::default();
        self.shrink(census, &scale_down::Plan::default()).await?;
        self.close_status(census, settings).await
    }

    /// Sets a field of the group's `status.autoscaler`.
    async fn record(&self, group: &Typed<InstanceGroup>, field: &str, value: Value) -> Result<()> {
        let edit = |group: &mut Value| group.at("status").at("autoscaler").set(field, value.clone());
        self.context.client.edit_status(&group.object, edit).await.map(drop)
    }

    async fn record_now(&self, group: &Typed<InstanceGroup>, field: &str) -> Result<()> {
        self.record(group, field, time::format(self.context.world.now()).into()).await
    }
}
