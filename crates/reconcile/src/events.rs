//! Records events in the background. A repeat raises the count of the first, and many similar ones merge.

mod allowance;
mod recent;
mod similar;
mod subjects;

use std::sync::Arc;

use allowance::Allowances;
use coracle_api::{Reason, Result};
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::{Key, Object, Resource, Text};
use recent::Recent;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use similar::Similar;
use subjects::Subjects;
use tokio::sync::mpsc;

use crate::{Context, together};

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
    topic: Topic,
    field_path: Text,
    message: Text,
}

/// Events of one topic are similar.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Topic {
    uid: Text,
    host: Text,
    severity: &'static str,
    reason: Text,
}

/// What makes two reports count towards one Event.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Single { topic: Topic, field_path: Text, message: Text },
    Combined(Topic),
}

struct Tally {
    key: Key,
    /// The reports that the Event does not count yet. Those beyond the allowance wait for the next that is within it.
    unwritten: i64,
}

impl Recorder {
    pub(crate) fn start(context: &Context, source: &str) -> Self {
        let (reports, inbox) = mpsc::unbounded_channel();
        context.world.spawn(Writer::new(context, source).run(inbox));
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
        let topic = Topic { uid: about.meta.uid.clone(), host: self.host.clone(), severity, reason: reason.into() };
        let report = Report { about: about.clone(), topic, field_path: field_path.into(), message: message.into() };
        // The writer is gone only when the world has stopped.
        let _ = self.reports.send(report);
    }
}

struct Writer {
    context: Context,
    source: Text,
    tallies: Recent<Identity, Tally>,
    similar: Similar,
    allowances: Allowances,
    subjects: Subjects,
    last_stamp: i128,
    lane: i128,
}

impl Writer {
    fn new(context: &Context, source: &str) -> Self {
        Self {
            context: context.clone(),
            source: source.into(),
            tallies: Recent::default(),
            similar: Similar::default(),
            allowances: Allowances::default(),
            subjects: Subjects::default(),
            last_stamp: 0,
            lane: context.world.chance(source).below(LANES) as i128,
        }
    }

    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Report>) {
        let mut reports = Vec::new();
        while inbox.recv_many(&mut reports, EVENTS_IN_A_BATCH).await > 0 {
            let now = self.context.world.now();
            let mut batch: Vec<(Key, Report, i64)> = Vec::new();
            let mut places = FxHashMap::default();
            for mut report in reports.drain(..) {
                let Some((key, count)) = self.count(&mut report, now) else { continue };
                let place = *places.entry(key.clone()).or_insert(batch.len());
                match batch.get_mut(place) {
                    Some((_, latest, total)) => (*latest, *total) = (report, *total + count),
                    None => batch.push((key, report, count)),
                }
            }
            let outcomes =
                together(batch.iter().map(|(key, report, count)| self.write(key, report, *count, now))).await;
            // A namespace that is going takes no more events, and nor does a store that is being reset.
            let is_expected = |reason| {
                matches!(reason, Reason::Forbidden | Reason::NotFound | Reason::ServiceUnavailable)
                    || self.context.world.is_stopping()
            };
            for error in outcomes.into_iter().filter_map(Result::err).filter(|error| !is_expected(error.reason)) {
                tracing::warn!(%error, "cannot record an event");
            }
            self.forget_the_gone();
        }
    }

    fn forget_the_gone(&mut self) {
        let gone = self.subjects.take_gone(&self.context.cache);
        if !gone.is_empty() {
            self.tallies
                .retain(|(Identity::Single { topic, .. } | Identity::Combined(topic)), _| !gone.contains(&topic.uid));
            self.similar.forget(|uid| gone.contains(uid));
            self.allowances.forget(|uid| gone.contains(uid));
        }
    }

    /// The Event to write and what to add to its count, if the allowance has room.
    fn count(&mut self, report: &mut Report, now: Timestamp) -> Option<(Key, i64)> {
        let (about, topic) = (&report.about, report.topic.clone());
        self.subjects.note(about);
        let identity = if self.similar.are_many(topic.clone(), &report.message, now) {
            report.message = format!("(combined from similar events): {}", report.message).into();
            Identity::Combined(topic)
        } else {
            Identity::Single { topic, field_path: report.field_path.clone(), message: report.message.clone() }
        };
        let tally = self.tallies.entry(identity, || {
            // Names sort in the order of events, and differ even where the clock stands still.
            self.last_stamp = (now.as_nanosecond() / LANES as i128).max(self.last_stamp + 1);
            let namespace = if about.namespace().is_empty() { "default" } else { about.namespace() };
            let stem = about.name()[..about.name().floor_char_boundary(230)].trim_end_matches(['-', '.']);
            let name = format!("{stem}.{:x}", self.last_stamp * LANES as i128 + self.lane);
            Tally { key: Resource::EVENTS.key(namespace, name), unwritten: 0 }
        });
        tally.unwritten += 1;
        let is_allowed = self.allowances.spend((report.topic.uid.clone(), report.topic.severity), now);
        is_allowed.then(|| (tally.key.clone(), std::mem::take(&mut tally.unwritten)))
    }

    async fn write(&self, key: &Key, report: &Report, count: i64, now: Timestamp) -> Result<()> {
        let (Context { cache, client, .. }, now) = (&self.context, time::format(now));
        match cache.object(key) {
            None => client.create(self.event(key, report, count, &now)).await,
            Some(first) => {
                let repeat = |event: &mut Value| {
                    event.set("count", event["count"].int() + count);
                    event.set("lastTimestamp", now.as_str());
                    event.set("message", report.message.as_str());
                };
                client.edit(&first, repeat).await
            }
        }
        .map(drop)
    }

    fn event(&self, key: &Key, Report { about, topic, field_path, message }: &Report, count: i64, now: &str) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": key.name, "namespace": key.namespace},
            "involvedObject": {
                "apiVersion": about.api_version, "kind": about.kind, "namespace": about.namespace(), "name": about.name(),
                "uid": about.meta.uid, "resourceVersion": about.revision.to_string(), "fieldPath": field_path,
            },
            "type": topic.severity, "reason": topic.reason, "message": message,
            "source": {"component": self.source, "host": topic.host},
            "reportingComponent": self.source, "reportingInstance": topic.host,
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

    #[tokio::test]
    async fn what_is_known_of_an_object_goes_with_it() {
        let rig = Rig::new(1).await;
        let (mut writer, lasting) = (Writer::new(&rig, "test"), rig.object(Resource::NAMESPACES, "default"));
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "brief"}});
        let brief = rig.client.create(map).await.unwrap();
        rig.client.delete(&brief).await.unwrap();
        for about in [&lasting, &brief].repeat(subjects::FEWEST_REPORTS_BETWEEN_LOOKS) {
            let topic =
                Topic { uid: about.meta.uid.clone(), host: "".into(), severity: "Normal", reason: "Seen".into() };
            let mut report = Report { about: about.clone(), topic, field_path: "".into(), message: "".into() };
            writer.count(&mut report, rig.world.now());
        }
        assert_eq!(writer.tallies.count(), 2);
        writer.forget_the_gone();
        assert_eq!(writer.tallies.count(), 1);
    }

    #[tokio::test]
    async fn the_tenth_similar_event_and_those_after_it_merge_and_none_goes_uncounted() {
        let rig = Rig::new(1).await;
        let (about, recorder) = (rig.object(Resource::NAMESPACES, "default"), rig.recorder("test"));
        let last = || {
            let events = rig.cache.objects(Resource::EVENTS, "default");
            let last = events.last().unwrap().to_value();
            (events.len(), last["message"].text().to_owned(), last["count"].int())
        };
        (1..=40).for_each(|number| recorder.normal(&about, "Created", number.to_string()));
        rig.advance(300).await;
        assert_eq!(last(), (10, "(combined from similar events): 25".to_owned(), 16));
        recorder.normal(&about, "Created", "41");
        rig.advance(601).await;
        assert_eq!(last(), (10, "(combined from similar events): 41".to_owned(), 32));
        recorder.normal(&about, "Created", "after a pause");
        rig.advance(1).await;
        assert_eq!(last(), (11, "after a pause".to_owned(), 1));
    }
}
