//! Gives an object the form that it would have after upstream decoded, stored and printed it.

use serde_json::{Map, Value};

use super::{Alternative, Field, Message, Mismatch, Shape, mismatch::Path, scalars};

/// Upstream stops listing unknown fields here, which also bounds the reply to a hostile body.
const MOST_UNKNOWN_FIELDS: usize = 100;

/// Checks the types in `object` and rewrites it in place as a round trip through upstream's Go types would.
///
/// Unknown fields are removed, and their paths returned. Empty values are dropped or filled in, as their fields are
/// printed, and quantities, times and base64 become canonical. An object that already conforms costs no allocation.
/// After an error, `object` is partly rewritten.
pub fn conform(message: &Message, object: &mut Value) -> Result<Vec<String>, Mismatch> {
    let mut walk = Walk { unknown: Vec::new() };
    walk.message(message, object, &Path::Root)?;
    Ok(walk.unknown)
}

struct Walk {
    unknown: Vec<String>,
}

impl Walk {
    fn message(&mut self, message: &Message, value: &mut Value, path: &Path) -> Result<(), Mismatch> {
        if value.is_null() {
            *value = Map::new().into();
        }
        let Value::Object(entries) = value else { return Err(path.not_a_struct(value, message)) };
        let mut outcome = Ok(());
        let mut always_printed = 0;
        entries.retain(|name, value| {
            if outcome.is_err() {
                return true;
            }
            let path = Path::Field(path, message, name);
            let Some(field) = message.field(name) else {
                if self.unknown.len() < MOST_UNKNOWN_FIELDS {
                    self.unknown.push(path.render());
                }
                return false;
            };
            always_printed += usize::from(field.always_printed);
            outcome = self.field(field, value, &path);
            field.always_printed || !is_omitted(field, value)
        });
        outcome?;
        if always_printed < message.layout().always_printed {
            for field in message.fields().iter().filter(|field| field.always_printed) {
                if !entries.contains_key(field.name) {
                    self.field(field, entries.entry(field.name).or_insert(Value::Null), path)?;
                }
            }
        }
        Ok(())
    }

    fn field(&mut self, field: &Field, value: &mut Value, path: &Path) -> Result<(), Mismatch> {
        let is_collection = matches!(field.shape, Shape::List(_) | Shape::Map(_) | Shape::Bytes);
        if value.is_null() && (field.pointer || is_collection) {
            return Ok(());
        }
        self.value(&field.shape, value, path)?;
        // Storage does not tell an empty collection from none.
        if is_collection && is_empty(value) {
            *value = Value::Null;
        }
        if field.stamped {
            stamp(field, value);
        }
        Ok(())
    }

    /// Conforms a value that cannot be absent, so null becomes its zero.
    fn value(&mut self, shape: &Shape, value: &mut Value, path: &Path) -> Result<(), Mismatch> {
        match (shape, &mut *value) {
            (Shape::Message(message), _) => self.message(message, value, path),
            (Shape::List(element), Value::Array(items)) => self.items(element, items, path),
            (Shape::Map(element), Value::Object(entries)) => {
                entries.iter_mut().try_for_each(|(key, entry)| self.value(element, entry, &Path::Key(path, key)))
            }
            (Shape::SchemaOr(schema, alternative), _) => schema_or(schema, *alternative, value, path),
            _ => scalars::conform(shape, value, path),
        }
    }

    fn items(&mut self, element: &Shape, items: &mut [Value], path: &Path) -> Result<(), Mismatch> {
        items.iter_mut().enumerate().try_for_each(|(index, item)| self.value(element, item, &Path::Index(path, index)))
    }
}

/// Upstream decodes these unions by hand, and so drops their unknown fields without a word.
fn schema_or(schema: &'static Message, other: Alternative, value: &mut Value, path: &Path) -> Result<(), Mismatch> {
    let mut quiet = Walk { unknown: Vec::new() };
    match (other, &mut *value) {
        (_, Value::Object(_)) => quiet.message(schema, value, path),
        (Alternative::Bool, Value::Bool(_)) => Ok(()),
        (Alternative::Bool, _) => Err(path.malformed("boolean or JSON schema expected".to_owned())),
        (Alternative::Schemas, Value::Array(items)) => quiet.items(&Shape::Message(schema), items, path),
        (Alternative::Strings, Value::Array(items)) => quiet.items(&Shape::String, items, path),
        _ => {
            *value = Value::Null;
            Ok(())
        }
    }
}

fn is_omitted(field: &Field, value: &Value) -> bool {
    value.is_null() || !field.pointer && (is_empty(value) || *value == false || *value == 0)
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        _ => false,
    }
}

fn stamp(field: &Field, list: &mut Value) {
    let Some(Message { name, api_version: Some(api_version), .. }) = field.shape.message() else { return };
    for item in list.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        for (key, text) in [("apiVersion", *api_version), ("kind", *name)] {
            if item.get(key).is_none_or(|present| present != text) {
                item.insert(key.to_owned(), text.into());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema::message_for;

    fn conformed(api_version: &str, kind: &str, mut object: Value) -> Value {
        let message = message_for(api_version, kind).unwrap();
        assert_eq!(conform(message, &mut object).unwrap(), [""; 0]);
        let mut again = object.clone();
        conform(message, &mut again).unwrap();
        assert_eq!(again, object, "a second pass changed it");
        object
    }

    fn refusal(kind: &str, mut object: Value) -> (String, String) {
        let mismatch = conform(message_for("v1", kind).unwrap(), &mut object).unwrap_err();
        (mismatch.path.clone(), mismatch.to_string())
    }

    #[test]
    fn unknown_fields_are_removed_and_named() {
        let mut pod = json!({"Spec": 1, "spec": {"containers": [{"name": "a", "foo": null}]}});
        let unknown = conform(message_for("v1", "Pod").unwrap(), &mut pod).unwrap();
        assert_eq!(unknown, ["Spec", "spec.containers[0].foo"]);
        assert_eq!(
            pod,
            json!({"metadata": {}, "spec": {"containers": [{"name": "a", "resources": {}}]}, "status": {}})
        );
    }

    #[test]
    fn zero_values_survive_only_behind_pointers() {
        let pod = json!({
            "metadata": {"creationTimestamp": null, "labels": {}, "name": "", "annotations": {"a": null}},
            "spec": {"containers": [], "hostNetwork": false, "hostUsers": false, "priority": 0, "affinity": {}, "os": null},
        });
        let spec = json!({"containers": null, "hostUsers": false, "priority": 0, "affinity": {}});
        assert_eq!(
            conformed("v1", "Pod", pod),
            json!({"metadata": {"annotations": {"a": ""}}, "spec": spec, "status": {}})
        );
    }

    #[test]
    fn what_go_always_prints_is_filled_in() {
        let pod = conformed("v1", "Pod", json!({"status": {"conditions": [null]}}));
        let condition = json!({"type": "", "status": "", "lastProbeTime": null, "lastTransitionTime": null});
        assert_eq!(pod["status"]["conditions"], json!([condition]));
        let service = conformed("v1", "Service", json!({"spec": {"ports": [{}]}}));
        assert_eq!(service["spec"]["ports"], json!([{"port": 0, "targetPort": 0}]));
        assert_eq!(
            conformed("rbac.authorization.k8s.io/v1", "Role", json!({})),
            json!({"metadata": {}, "rules": null})
        );
    }

    #[test]
    fn claim_templates_are_printed_with_their_kind() {
        let set = conformed("apps/v1", "StatefulSet", json!({"spec": {"volumeClaimTemplates": [{}]}}));
        assert_eq!(set["spec"]["volumeClaimTemplates"][0]["kind"], "PersistentVolumeClaim");
    }

    #[test]
    fn quantities_times_and_base64_become_canonical() {
        let node = json!({"status": {"capacity": {"cpu": 0.5, "memory": "1.5Gi", "pods": 110, "x": null}}});
        let capacity = json!({"cpu": "500m", "memory": "1536Mi", "pods": "110", "x": "0"});
        assert_eq!(conformed("v1", "Node", node)["status"]["capacity"], capacity);

        let event = json!({
            "eventTime": "2026-01-01T01:00:00.120000+01:00",
            "firstTimestamp": "2026-01-01T01:00:00.9+01:00",
            "lastTimestamp": "0001-01-01T00:00:00Z",
        });
        let event = conformed("v1", "Event", event);
        assert_eq!(event["eventTime"], "2026-01-01T00:00:00.120000Z");
        assert_eq!(event["firstTimestamp"], "2026-01-01T00:00:00Z");
        assert_eq!(event["lastTimestamp"], Value::Null);

        let secret = conformed("v1", "Secret", json!({"data": {"a": "YW\nJ=\n", "b": null}}));
        assert_eq!(secret["data"], json!({"a": "YWI=", "b": ""}));
    }

    #[test]
    fn a_wrong_type_is_refused_in_upstreams_words() {
        let port = |port| json!({"spec": {"containers": [{"ports": [{"containerPort": port}]}]}});
        let place = "into Go struct field ContainerPort.spec.containers.ports.containerPort of type int32";
        for (value, found) in
            [(json!("80"), "string"), (json!(1u64 << 31), "number 2147483648"), (json!(1.5), "number 1.5")]
        {
            let (path, text) = refusal("Pod", port(value));
            assert_eq!(path, "spec.containers[0].ports[0].containerPort");
            assert_eq!(text, format!("json: cannot unmarshal {found} {place}"));
        }
        assert_eq!(refusal("Pod", json!([])).1, "json: cannot unmarshal array into Go value of type v1.Pod");
    }

    #[test]
    fn malformed_text_is_refused() {
        assert_eq!(refusal("Secret", json!({"data": {"a": "YW!i"}})).1, "illegal base64 data at input byte 2");
        assert_eq!(refusal("Node", json!({"status": {"capacity": {"cpu": "1 core"}}})).0, "status.capacity.cpu");
        for time in ["", "2026-01-01", "2026-01-01 00:00:00Z", "2026-01-01T00:00Z", "2026-02-30T00:00:00Z"] {
            assert_eq!(refusal("Event", json!({"lastTimestamp": time})).0, "lastTimestamp");
        }
        assert_eq!(refusal("Event", json!({"eventTime": "2026-01-01T00:00:00Z"})).0, "eventTime");
    }

    #[test]
    fn the_unions_of_a_json_schema_take_either_form() {
        let schema =
            json!({"items": {"maximum": 1.0, "foo": 1}, "additionalProperties": false, "enum": [null, {"a": 0}]});
        let definition = json!({"spec": {"versions": [{"schema": {"openAPIV3Schema": schema}}]}});
        let definition = conformed("apiextensions.k8s.io/v1", "CustomResourceDefinition", definition);
        assert_eq!(
            definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"],
            json!({"items": {"maximum": 1}, "additionalProperties": false, "enum": [null, {"a": 0}]})
        );
    }
}
