//! What a scenario has seen of its cluster, one write at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use coracle_model::views::{NodeState, Phase, PodState};
use coracle_model::{Key, Labels, Object, Resource, Text};
use coracle_report::{Sample, Timeline};
use coracle_store::Change;
use serde::Deserialize;

use crate::claim::Samples;
use crate::selection::{Names, Scope};
use crate::words;

#[derive(Default)]
pub struct Record {
    objects: BTreeMap<Key, Arc<Object>>,
    /// Each name that there has been, with each set of labels that it has had.
    past: BTreeSet<(Key, Labels)>,
    /// They outlast their Events, which expire.
    pub occurrences: Vec<Occurrence>,
    /// By the id of the step that began there. The start has none.
    pub marks: BTreeMap<Option<String>, Mark>,
    pub timeline: Timeline,
    census: Sample,
}

pub struct Mark {
    pub occurrences: usize,
    pub samples: Samples,
}

/// An Event has appeared, or its count has risen.
pub struct Occurrence {
    pub at: Duration,
    pub key: Key,
    pub event: Arc<Event>,
    pub times: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    pub involved_object: Referent,
    pub reason: Text,
    pub message: String,
    pub r#type: Text,
    count: i64,
    series: Option<Series>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Referent {
    pub kind: Text,
    pub namespace: Text,
    pub name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Series {
    count: i64,
}

impl fmt::Display for Referent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.to_lowercase(), self.name)
    }
}

impl Event {
    fn times(&self) -> usize {
        usize::try_from(self.series.as_ref().map_or(0, |series| series.count).max(self.count)).unwrap_or(0).max(1)
    }
}

impl Record {
    /// `is_old` marks what a live cluster had before the scenario began.
    pub fn absorb(&mut self, at: Duration, change: &Change, is_old: bool) {
        let (key, current) = (&change.object.key, change.current());
        let previous = match current {
            Some(object) => self.objects.insert(key.clone(), object.clone()),
            None => self.objects.remove(key),
        };
        if previous.as_ref().is_none_or(|previous| previous.meta.labels != change.object.meta.labels) {
            self.past.insert((key.clone(), change.object.meta.labels.clone()));
        }
        match (key.resource, current) {
            (Resource::NODES | Resource::PODS, _) => {
                previous.iter().for_each(|object| self.count(object, -1));
                current.iter().for_each(|object| self.count(object, 1));
                self.timeline.record(Sample { at, ..self.census });
            }
            (Resource::EVENTS, Some(object)) if !is_old => {
                let event = object.view::<Event>();
                let times = event.times().saturating_sub(previous.map_or(0, |it| it.view::<Event>().times()));
                self.occurrences.extend((times > 0).then(|| Occurrence { at, key: key.clone(), event, times }));
            }
            _ => {}
        }
    }

    fn count(&mut self, object: &Object, step: i32) {
        let Sample { nodes, ready_nodes, pending_pods, ready_pods, .. } = &mut self.census;
        let counts = if object.key.resource == Resource::NODES {
            [(nodes, true), (ready_nodes, object.view::<NodeState>().is_ready())]
        } else {
            let pod = object.view::<PodState>();
            [(pending_pods, pod.phase == Phase::Pending), (ready_pods, pod.ready)]
        };
        counts.into_iter().filter(|it| it.1).for_each(|(count, _)| *count = count.saturating_add_signed(step));
    }

    pub fn object(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(key)
    }

    /// Whether this very object is still there, and not just another of its name.
    pub fn still_has(&self, object: &Object) -> bool {
        self.object(&object.key).is_some_and(|current| current.meta.uid == object.meta.uid)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.values()
    }

    pub fn objects(&self, resource: Resource) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.range(resource.key("", "")..).map(|it| it.1).take_while(move |it| it.key.resource == resource)
    }

    pub fn ever(&self, resource: Resource) -> impl Iterator<Item = &(Key, Labels)> {
        self.past.range((resource.key("", ""), Labels::default())..).take_while(move |it| it.0.resource == resource)
    }

    /// Says so if the scope, or one of its names, has never had an object.
    pub fn never_had(&self, scope: &Scope) -> Option<String> {
        let all = || self.ever(scope.kind.resource()).map(|(key, labels)| (key.name.as_str(), key, labels));
        let held = || all().filter(|(_, key, labels)| scope.has_label_holder(key, labels)).map(|it| it.0);
        let mut names = scope.names.iter().flat_map(Names::each);
        let unseen = names.find(|name| !held().any(|it| Names::one_accepts(name, it)));
        let unseen = unseen.or(held().next().is_none().then_some(""))?;
        let slip = self.slip_in(scope).unwrap_or_else(|| words::suggestion(unseen, all().map(|it| it.0)));
        Some(format!("there has never been a {scope}{slip}"))
    }

    /// The empty name stands for all.
    pub fn never_had_namespace(&self, name: &str) -> Option<String> {
        let known = || self.ever(Resource::NAMESPACES).map(|it| it.0.name.as_str());
        let is_unseen = !name.is_empty() && !known().any(|it| it == name);
        is_unseen.then(|| format!("there has never been a namespace {name}{}", words::suggestion(name, known())))
    }

    /// The end of a sentence about a scope that is empty for a mistake in its namespace or in one of its labels.
    pub fn slip_in(&self, scope: &Scope) -> Option<String> {
        let labels = self.ever(scope.kind.resource()).flat_map(|(_, labels)| labels.iter());
        let known = BTreeSet::from_iter(labels.map(|(key, value)| format!("{key}={value}")));
        let selector = scope.selector.to_string();
        let mut unknown = selector.split(',').filter(|term| !term.contains('!') && !known.contains(*term));
        let label = unknown.find_map(|term| words::nearest(term, known.iter().map(String::as_str)));
        let namespace = self.never_had_namespace(&scope.namespace).map(|said| format!(": {said}"));
        namespace.or(label.map(|label| format!(": did you mean {label}?")))
    }

    pub fn mark(&self, id: Option<&str>) -> Option<&Mark> {
        self.marks.get(&id.map(str::to_owned))
    }
}
