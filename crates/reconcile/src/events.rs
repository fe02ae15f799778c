//! Records events in the background. A repeat raises the count of the first.

mod allowance;

use std::collections::VecDeque;
use std::sync::Arc;

use allowance::Allowances;
use coracle_api::{Reason, Result};
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::{Key, Object, Resource, Text};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::{Context, together};

/// How many distinct events a recorder remembers, to recognise their repeats.
const REMEMBERED: usize = 4096;
/// Each source ends its events' names in a number of its own, below this.
const LANES: usize = 1 << 16;
const EVENTS_IN_A_BATCH: usize = 512;

#[derive(Clone)]
pub struct Recorder {
    reports: mpsc::UnboundedSender<Report>,
    host: Text,
}

struct Report {
    about: Arc<Object>,
    happening: Happening,
}

/// What makes two events the same.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Happening {
    uid: Text,
    field_path: Text,
    host: Text,
    severity: &'static str,
    reason: Text,
    message: Text,
}

impl Recorder {
    pub(crate) fn start(context: &Context, source: &str) -> Self {
        let (reports, inbox) = mpsc::unbounded_channel();
        let lane = context.world.chance(source).below(LANES) as i128;
        let writer = Writer {
            context: context.clone(),
            source: source.into(),
            known: FxHashMap::default(),
            order: VecDeque::new(),
            allowances: Allowances::default(),
            last_stamp: 0,
            lane,
        };
        context.world.spawn(writer.run(inbox));
        Self { reports, host: Text::default() }
    }

    /// The same source, as it runs on one node.
    pub fn on_host(&self, host: impl Into<Text>) -> Self {
        Self { reports: self.reports.clone(), host: host.into() }
    }

    pub fn normal(&self, about: &Arc<Object>, reason: impl Into<Text>, message: impl Into<Text>) {
        self.record(about, "", "Normal", reason, message);
    }

    pub fn warning(&self, about: &Arc<Object>, reason: impl Into<Text>, message: impl Into<Text>) {
        self.record(about, "", "Warning", reason, message);
    }

    /// `field_path` is the part of the object, such as `spec.containers{web}`. `severity` is `Normal` or `Warning`.
    pub fn record(
        &self,
        about: &Arc<Object>,
        field_path: &str,
        severity: &'static str,
        reason: impl Into<Text>,
        message: impl Into<Text>,
    ) {
        let (uid, host) = (about.meta.uid.clone(), self.host.clone());
        let happening = Happening {
            uid,
            field_path: field_path.into(),
            host,
            severity,
            reason: reason.into(),
            message: message.into(),
        };
        // The writer is gone only when the world has stopped.
        let _ = self.reports.send(Report { about: about.clone(), happening });
    }
}

struct Writer {
    context: Context,
    source: Text,
    known: FxHashMap<Happening, Key>,
    order: VecDeque<Happening>,
    allowances: Allowances,
    last_stamp: i128,
    lane: i128,
}

impl Writer {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Report>) {
        let mut reports = Vec::new();
        while inbox.recv_many(&mut reports, EVENTS_IN_A_BATCH).await > 0 {
            let now = self.context.world.now();
            let mut batch: Vec<(Key, Report, i64)> = Vec::new();
            let mut places = FxHashMap::default();
            for report in reports.drain(..) {
                if !self.allowances.spend((report.happening.uid.clone(), report.happening.severity), now) {
                    continue;
                }
                let key = self.key_for(&report, now);
                let place = *places.entry(key.clone()).or_insert(batch.len());
                match batch.get_mut(place) {
                    Some((.., count)) => *count += 1,
                    None => batch.push((key, report, 1)),
                }
            }
            let outcomes =
                together(batch.iter().map(|(key, report, count)| self.write(key, report, *count, now))).await;
            // A namespace that is going takes no more events.
            let is_expected =
                |reason| matches!(reason, Reason::Forbidden | Reason::NotFound) || self.context.world.is_stopping();
            for error in outcomes.into_iter().filter_map(Result::err).filter(|error| !is_expected(error.reason)) {
                tracing::warn!(%error, "cannot record an event");
            }
        }
    }

    fn key_for(&mut self, Report { about, happening }: &Report, now: Timestamp) -> Key {
        if let Some(key) = self.known.get(happening) {
            return key.clone();
        }
        // Names sort in the order of events, and differ even where the clock stands still.
        self.last_stamp = (now.as_nanosecond() / LANES as i128).max(self.last_stamp + 1);
        let namespace = if about.namespace().is_empty() { "default" } else { about.namespace() };
        let stem = about.name()[..about.name().floor_char_boundary(230)].trim_end_matches(['-', '.']);
        let key = Resource::EVENTS.key(namespace, format!("{stem}.{:x}", self.last_stamp * LANES as i128 + self.lane));
        self.known.insert(happening.clone(), key.clone());
        self.order.push_back(happening.clone());
        if let Some(oldest) = (self.order.len() > REMEMBERED).then(|| self.order.pop_front()).flatten() {
            self.known.remove(&oldest);
        }
        key
    }

    async fn write(&self, key: &Key, report: &Report, count: i64, now: Timestamp) -> Result<()> {
        let (Context { cache, client, .. }, now) = (&self.context, time::format(now));
        match cache.object(key) {
            None => client.create(self.event(key, report, count, &now)).await,
            Some(first) => {
                let repeat = |event: &mut Value| {
                    event.set("count", event["count"].int() + count);
                    event.set("lastTimestamp", now.as_str());
                };
                client.edit(&first, repeat).await
            }
        }
        .map(drop)
    }

    fn event(&self, key: &Key, Report { about, happening }: &Report, count: i64, now: &str) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": key.name, "namespace": key.namespace},
            "involvedObject": {
                "apiVersion": about.api_version, "kind": about.kind, "namespace": about.namespace(), "name": about.name(),
                "uid": about.meta.uid, "resourceVersion": about.revision.to_string(), "fieldPath": happening.field_path,
            },
            "type": happening.severity, "reason": happening.reason, "message": happening.message,
            "source": {"component": self.source, "host": happening.host},
            "reportingComponent": self.source, "reportingInstance": happening.host,
            "count": count, "firstTimestamp": now, "lastTimestamp": now,
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::rig::Rig;

    use super::*;

    #[tokio::test]
    async fn repeats_are_counted_and_rival_sources_keep_apart() {
        let rig = Rig::new(1).await;
        let about = rig.object(Resource::NAMESPACES, "default");
        let (first, second) = (rig.recorder("first"), rig.recorder("second"));
        second.normal(&about, "Other", "once");
        for _ in 0..2 {
            first.normal(&about, "Again", "twice in a row");
            first.normal(&about, "Again", "twice in a row");
            rig.advance(5).await;
        }
        let events = rig.cache.objects(Resource::EVENTS, "default");
        let mut counts: Vec<_> = events.iter().map(|event| event.to_value()["count"].int()).collect();
        counts.sort_unstable();
        assert_eq!(counts, [1, 4]);
    }
}
