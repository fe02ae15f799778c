//! Events by the object that they are about.

use coracle_model::time::Timestamp;
use coracle_model::{Object, Resource, Text};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::Snapshot;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    pub reason: Text,
    pub message: String,
    pub involved_object: Reference,
    last_timestamp: Option<Timestamp>,
    event_time: Option<Timestamp>,
    series: Option<Series>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    kind: Text,
    namespace: Text,
    name: Text,
    uid: Text,
    pub field_path: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Series {
    last_observed_time: Option<Timestamp>,
}

impl Event {
    fn time(&self) -> Option<Timestamp> {
        self.series.as_ref().and_then(|it| it.last_observed_time).or(self.last_timestamp).or(self.event_time)
    }
}

/// By kind, namespace and name, the latest first.
pub struct Events(FxHashMap<[Text; 3], Vec<Event>>);

impl Events {
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut events = FxHashMap::<_, Vec<Event>>::default();
        for event in snapshot.objects(Resource::EVENTS, "").map(|it| it.parse::<Event>()) {
            let Reference { kind, namespace, name, .. } = &event.involved_object;
            events.entry([kind, namespace, name].map(Text::clone)).or_default().push(event);
        }
        for about_one in events.values_mut() {
            // Of two in one second, the one whose name sorts last was made last.
            about_one.sort_by_key(Event::time);
            about_one.reverse();
        }
        Self(events)
    }

    /// Those about an earlier object of the same name are left out. A kubelet gives its node's name for its UID, and a
    /// static pod's for that of its mirror.
    pub fn about(&self, object: &Object) -> impl Iterator<Item = &Event> + use<'_> {
        let is_a_kubelets =
            object.key.resource == Resource::NODES || object.meta.controller().is_some_and(|it| it.kind == "Node");
        let uid = object.meta.uid.clone();
        let events =
            self.0.get(&[&object.kind, object.namespace(), object.name()].map(Text::clone)).into_iter().flatten();
        events.filter(move |event| {
            is_a_kubelets || uid.is_empty() || event.involved_object.uid.is_empty() || event.involved_object.uid == uid
        })
    }
}
