//! Event: validation and columns.

pub mod events_v1;

use coracle_model::json::Json;
use coracle_model::names::{self, Problems};
use coracle_model::time::Timestamp;
use coracle_model::{Object, Resource, Text};
use serde_json::Value;

use super::cells;
use crate::kind::{Column, Kind, Rules, since};
use crate::validation::Field;

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ev".into()],
        creates_on_update: true,
        ..Kind::namespaced("v1", "Event", Resource::EVENTS, Event)
    }
}

struct Event;

impl Rules for Event {
    fn name_problems(&self, name: &str) -> Problems {
        names::path_segment(name)
    }

    fn allows_bare_finalizers(&self) -> bool {
        true
    }

    fn validate(&self, event: Field) {
        validate(event, event.get("reportingComponent"));
    }

    fn selectable_fields(&self) -> &[&str] {
        &[
            "involvedObject.apiVersion",
            "involvedObject.fieldPath",
            "involvedObject.kind",
            "involvedObject.name",
            "involvedObject.namespace",
            "involvedObject.resourceVersion",
            "involvedObject.uid",
            "reason",
            "reportingComponent",
            "source",
            "type",
        ]
    }

    fn field(&self, event: &Object, path: &str) -> Text {
        let event = event.to_value();
        match path {
            "source" => component(&event).into(),
            path => path.split('.').fold(&event, |value, member| &value[member]).text().into(),
        }
    }

    fn columns(&self) -> Vec<Column> {
        let narrow = ["Last Seen", "Type", "Reason", "Object"].map(Column::text);
        let wide = |name| Column::text(name).wide();
        let rest = [
            wide("Subobject"),
            wide("Source"),
            Column::text("Message"),
            wide("First Seen"),
            wide("Count"),
            Column::NAME.wide(),
        ];
        narrow.into_iter().chain(rest).collect()
    }

    fn cells(&self, event: &Value, now: Timestamp) -> Vec<Value> {
        let first_set =
            |times: &[&Value]| since(times.iter().find(|time| !time.is_null()).unwrap_or(&&Value::Null), now);
        let (series, involved) = (&event["series"], &event["involvedObject"]);
        let (first, time) = (&event["firstTimestamp"], &event["eventTime"]);
        let (last_seen, count) = match series {
            Value::Null => (first_set(&[&event["lastTimestamp"], first, time]), event["count"].as_i64().unwrap_or(1)),
            series => (since(&series["lastObservedTime"], now), series["count"].int()),
        };
        let kind = involved["kind"].text().to_lowercase();
        let source = match event["source"]["host"].as_str().unwrap_or(event["reportingInstance"].text()) {
            "" => component(event).to_owned(),
            instance => format!("{}, {instance}", component(event)),
        };
        vec![
            last_seen,
            event["type"].text().into(),
            event["reason"].text().into(),
            involved["name"].as_str().map_or(kind.clone(), |name| format!("{kind}/{name}")).into(),
            involved["fieldPath"].text().into(),
            source.into(),
            event["message"].text().trim().into(),
            first_set(&[first, time]),
            count.into(),
            cells::name(event),
        ]
    }
}

/// The two versions blame the `reporter` by different names.
fn validate(event: Field, reporter: Field) {
    let namespace = event.value["metadata"]["namespace"].text();
    let involved = event.get("involvedObject").get("namespace");
    // Only the newer recorder sets `eventTime`, and it is held to other rules.
    let is_modern = !event["eventTime"].is_null();
    let is_placed_well = match involved.text() {
        "" => namespace == "default" || is_modern && namespace == "kube-system",
        involved => is_modern || involved == namespace,
    };
    if !is_placed_well {
        involved.invalid_value(involved.text(), "does not match event.namespace");
    }
    if !is_modern {
        return;
    }
    reporter.must_be_set();
    reporter.must_pass(names::qualified_name);
    for (member, longest) in [("reportingInstance", 128), ("action", 128), ("reason", 128), ("message", 1024)] {
        let text = event.get(member);
        if member != "message" {
            text.must_be_set();
        }
        if text.text().len() > longest {
            text.invalid_value("", format_args!("can have at most {longest} characters"));
        }
    }
}

fn component(event: &Value) -> &str {
    event["source"]["component"].as_str().unwrap_or(event["reportingComponent"].text())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn events_about_cluster_objects_belong_in_default() {
        let about_node = |namespace| {
            let involved = json!({"kind": "Node", "name": "a"});
            Trial::create(kind(), json!({"metadata": {"namespace": namespace}, "involvedObject": involved}))
        };
        assert_eq!(about_node("shop").blamed, ["involvedObject.namespace Invalid"]);
        let event = about_node("default");
        assert_eq!((event.blamed.len(), event.cell("Object"), event.cell("Count")), (0, json!("node/a"), json!(1)));
    }

    #[test]
    fn an_event_time_asks_for_a_reporter() {
        let event = json!({
            "metadata": {"namespace": "kube-system"},
            "eventTime": "2026-01-01T00:00:00.000000Z",
            "reportingComponent": "scheduler",
            "reason": "Scheduled",
        });
        assert_eq!(Trial::create(kind(), event).blamed, ["reportingInstance Required", "action Required"]);
    }
}
