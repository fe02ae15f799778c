//! Gives a custom object the shape of its schema: drops what that does not know, and fills in its defaults.

use coracle_model::json::Json;
use serde_json::Value;

use super::embedded;
use super::schema::Schema;

/// Upstream stops listing unknown fields here.
const MOST_UNKNOWN_FIELDS: usize = 100;

/// Removes unknown fields, and nulls that may not be null. Returns the paths of the unknown fields, or what is wrong
/// with the metadata of the object or of one that it embeds.
pub fn prune(schema: &Schema, value: &mut Value) -> Result<Vec<String>, String> {
    Pruning::default().run(schema, value)
}

/// [`prune`] for the outcome of an apply, whose nulls upstream leaves for validation to refuse.
pub fn prune_keeping_nulls(schema: &Schema, value: &mut Value) -> Result<Vec<String>, String> {
    Pruning { keeps_nulls: true, ..Pruning::default() }.run(schema, value)
}

#[derive(Default)]
struct Pruning {
    keeps_nulls: bool,
    /// Each step starts with `.` or `[`.
    path: String,
    unknown: Vec<String>,
    fault: Option<String>,
}

impl Pruning {
    fn run(mut self, schema: &Schema, value: &mut Value) -> Result<Vec<String>, String> {
        self.value(Some(schema), false, value);
        self.fault.map_or(Ok(self.unknown), Err)
    }

    /// The items of a list that preserves unknown fields `inherit` that.
    fn value(&mut self, schema: Option<&Schema>, inherits: bool, value: &mut Value) {
        let preserves = inherits || schema.is_some_and(|schema| schema.preserves_unknown_fields);
        let (is_resource, parent) = (schema.is_some_and(|schema| schema.is_resource), self.path.len());
        if is_resource && value.is_object() {
            match embedded::conform(self.path.trim_start_matches('.'), value) {
                Ok(unknown) => unknown.iter().for_each(|path| self.report(&format!("metadata.{path}"))),
                Err(fault) => drop(self.fault.get_or_insert(fault)),
            }
        }
        match value {
            Value::Object(members) => members.retain(|name, member| {
                if is_resource && embedded::HEADER.contains(&name.as_str()) {
                    return true;
                }
                let Some(schema) = schema.and_then(|schema| schema.member(name)) else {
                    if !preserves {
                        self.report(name);
                    }
                    return preserves;
                };
                self.path.extend([".", name]);
                self.value(Some(schema), false, member);
                self.path.truncate(parent);
                !member.is_null() || self.keeps_nulls || schema.nullable || schema.default.is_some()
            }),
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.path.push_str(&format!("[{index}]"));
                    self.value(schema.and_then(|schema| schema.items.as_deref()), preserves, item);
                    self.path.truncate(parent);
                }
            }
            Value::Number(number) if number.is_f64() => {
                // Upstream prints a whole number without its fraction, and reads that back as an integer.
                let whole = number.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < i64::MAX as f64);
                whole.into_iter().for_each(|whole| *number = (whole as i64).into());
            }
            _ => {}
        }
    }

    fn report(&mut self, name: &str) {
        if self.unknown.len() < MOST_UNKNOWN_FIELDS {
            self.unknown.push(format!("{}.{name}", self.path).split_off(1));
        }
    }
}

/// Works from the top down, so that a default gets the defaults of its own fields.
pub fn set_defaults(schema: &Schema, value: &mut Value) {
    if let Some(default) = schema.default.as_ref().filter(|_| value.is_null() && !schema.nullable) {
        value.clone_from(default);
    }
    match value {
        Value::Object(members) => {
            for (name, property) in &schema.properties {
                if let Some(default) = property.default.as_ref().filter(|_| !members.contains_key(name)) {
                    members.insert(name.clone(), default.clone());
                }
            }
            for (name, member) in members {
                schema.member(name).into_iter().for_each(|schema| set_defaults(schema, member));
            }
        }
        Value::Array(items) => {
            if let Some(schema) = &schema.items {
                items.iter_mut().for_each(|item| set_defaults(schema, item));
            }
        }
        _ => {}
    }
}

/// The value at a path such as `.spec.replicas`, or null.
pub fn at_path<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').skip(1).fold(object, |value, name| &value[name])
}

/// [`at_path`] for writing, which makes the objects on the way.
pub fn at_path_mut<'a>(object: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').skip(1).take(crate::MAX_DEPTH).fold(object, Json::at)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_fields_go_unless_they_are_preserved() {
        let schema = Schema::root(&json!({"properties": {
            "list": {"items": {"properties": {"known": {}}}},
            "free": {"x-kubernetes-preserve-unknown-fields": true, "properties": {"strict": {"type": "object"}}},
            "pod": {"x-kubernetes-embedded-resource": true},
        }}));
        let mut object = json!({
            "kind": "A", "metadata": {"name": "a", "x": 1}, "x": 1, "list": [{"known": 2.0, "x": 1}],
            "free": {"x": {"y": null}, "strict": {"x": 1}}, "pod": {"kind": "Pod", "metadata": {"x": 1}, "x": 1},
        });
        let unknown = prune(&schema, &mut object).unwrap();
        assert_eq!(unknown, ["metadata.x", "free.strict.x", "list[0].x", "pod.metadata.x", "pod.x", "x"]);
        let expected = json!({
            "kind": "A", "metadata": {"name": "a"}, "list": [{"known": 2}],
            "free": {"x": {"y": null}, "strict": {}}, "pod": {"kind": "Pod", "metadata": {}},
        });
        assert_eq!(object, expected);
    }

    #[test]
    fn a_null_is_kept_dropped_or_defaulted() {
        let schema = Schema::new(&json!({"properties": {
            "kept": {"nullable": true, "default": 1}, "dropped": {}, "defaulted": {"default": 2},
            "absent": {"default": {}, "properties": {"inner": {"default": 3}}},
        }}));
        let mut object = json!({"kept": null, "dropped": null, "defaulted": null});
        prune(&schema, &mut object).unwrap();
        set_defaults(&schema, &mut object);
        assert_eq!(object, json!({"kept": null, "defaulted": 2, "absent": {"inner": 3}}));
    }
}
