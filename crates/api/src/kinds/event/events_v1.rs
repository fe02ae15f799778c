//! Event as `events.k8s.io/v1` serves it: the same objects under other names, and held to stricter rules.

use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use coracle_model::{Resource, names};
use serde_json::Value;

use super::Event;
use crate::conversion::Translation;
use crate::kind::{Column, Kind, Rules};
use crate::validation::Field;

/// Each member's name here, and in the stored version.
const RENAMED: [(&str, &str); 7] = [
    ("regarding", "involvedObject"),
    ("note", "message"),
    ("reportingController", "reportingComponent"),
    ("deprecatedSource", "source"),
    ("deprecatedFirstTimestamp", "firstTimestamp"),
    ("deprecatedLastTimestamp", "lastTimestamp"),
    ("deprecatedCount", "count"),
];
const DEPRECATED: [&str; 4] = ["firstTimestamp", "lastTimestamp", "count", "source"];

const TRANSLATION: Translation = Translation {
    served_version: "events.k8s.io/v1",
    stored_version: "v1",
    from_stored: |event| RENAMED.iter().for_each(|(served, stored)| rename(event, stored, served)),
    to_stored: |event| RENAMED.iter().for_each(|(served, stored)| rename(event, served, stored)),
};

fn rename(event: &mut Value, from: &str, to: &str) {
    let member = event.remove(from);
    event.set(to, member);
}

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ev".into()],
        creates_on_update: true,
        translation: Some(TRANSLATION),
        ..Kind::namespaced(TRANSLATION.served_version, "Event", Resource::EVENTS, StrictEvent)
    }
}

/// Upstream blames the fields of the stored version, whichever was sent.
struct StrictEvent;

impl Rules for StrictEvent {
    fn allows_bare_finalizers(&self) -> bool {
        true
    }

    fn name_problems(&self, name: &str) -> names::Problems {
        names::path_segment(name)
    }

    fn validate(&self, event: Field) {
        let stored = TRANSLATION.stored(&event);
        let event = event.showing(&stored);
        super::validate(event, reporter(event));
        event.get("metadata").get("name").must_pass_if_present(names::dns_subdomain);
        validate_series(event);
        event.get("eventTime").must_be_set();
        if !matches!(event["type"].text(), "Normal" | "Warning") {
            event.get("type").invalid_value("", format_args!("has invalid value: {}", event["type"].text()));
        }
        let set = DEPRECATED.into_iter().map(|member| event.get(member)).filter(|member| !member.is_zero());
        set.for_each(|member| member.invalid_value("", "needs to be unset"));
    }

    fn validate_update(&self, event: Field, old: &Value) {
        let (stored, old) = (TRANSLATION.stored(&event), TRANSLATION.stored(old));
        let event = event.showing(&stored);
        super::validate(event, reporter(event));
        if event["series"] != old["series"] {
            validate_series(event);
        }
        let others =
            ["involvedObject", "reason", "message", "type", "eventTime", "action", "related", "reportingInstance"];
        DEPRECATED.into_iter().chain(others).for_each(|member| event.get(member).must_equal(&old[member]));
        reporter(event).must_equal(&old["reportingComponent"]);
    }

    fn selectable_fields(&self) -> &[&str] {
        &[
            "reason",
            "regarding.apiVersion",
            "regarding.fieldPath",
            "regarding.kind",
            "regarding.name",
            "regarding.namespace",
            "regarding.resourceVersion",
            "regarding.uid",
            "reportingController",
            "type",
        ]
    }

    fn columns(&self) -> Vec<Column> {
        Event.columns()
    }

    fn cells(&self, event: &Value, now: Timestamp) -> Vec<Value> {
        Event.cells(&TRANSLATION.stored(event), now)
    }
}

fn reporter(stored: Field<'_>) -> Field<'_> {
    stored.get("reportingController").showing(&stored.value["reportingComponent"])
}

fn validate_series(event: Field) {
    if let Some(series) = event.optional("series") {
        if series["count"].int() < 2 {
            series.get("count").invalid_value("", "should be at least 2");
        }
        series.get("lastObservedTime").must_be_set();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn only_the_series_of_an_event_may_change() {
        let event = json!({
            "kind": "Event", "metadata": {"namespace": "default"}, "eventTime": "2026-01-01T00:00:00.000000Z", "note": "a",
            "type": "Normal", "reportingController": "a", "reportingInstance": "a", "action": "A", "reason": "A",
        });
        let event = Trial::create(kind(), event);
        assert_eq!((event.blamed.len(), event.cell("Message")), (0, json!("a")));
        let series = json!({"count": 2, "lastObservedTime": "2026-01-01T00:00:01.000000Z"});
        let event = event.update(|event| event.set("series", series));
        assert_eq!(event.blamed, [""; 0]);
        assert_eq!(event.update(|event| event.set("note", "b")).blamed, ["message Invalid"]);
    }
}
