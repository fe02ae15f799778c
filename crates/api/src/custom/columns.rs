//! A version's `additionalPrinterColumns`.

use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use serde_json::Value;

use super::json_path::JsonPath;
use crate::kind::Column;

pub const COLUMN_TYPES: [&str; 5] = ["boolean", "date", "integer", "number", "string"];
pub const COLUMN_FORMATS: [&str; 8] = ["byte", "date", "date-time", "double", "float", "int32", "int64", "password"];

pub struct PrinterColumn {
    pub heading: Column,
    path: JsonPath,
}

impl PrinterColumn {
    /// The age, where there are no `sources`. A path that does not parse ends the columns, as upstream's does.
    pub fn all(sources: &[Value]) -> Vec<Self> {
        let age = [serde_json::json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"})];
        if sources.is_empty() { &age } else { sources }.iter().map_while(Self::new).collect()
    }

    fn new(source: &Value) -> Option<Self> {
        let heading = Column {
            name: source["name"].text().into(),
            value_type: COLUMN_TYPES.into_iter().find(|name| source["type"] == *name)?,
            format: COLUMN_FORMATS.into_iter().find(|name| source["format"] == *name).unwrap_or_default(),
            priority: source["priority"].int().try_into().unwrap_or_default(),
        };
        Some(Self { heading, path: JsonPath::parse(source["jsonPath"].text())? })
    }

    /// Null where the object has nothing of the column's type.
    pub fn cell(&self, object: &Value, now: Timestamp) -> Value {
        match (self.heading.value_type, self.path.first(object)) {
            ("string", Some(text @ Value::String(_))) => text.clone(),
            ("string", Some(Value::Null)) => "<no value>".into(),
            ("string", Some(other)) => other.to_string().into(),
            ("integer", Some(Value::Number(number))) => number.as_i64().or(number.as_f64().map(|it| it as i64)).into(),
            ("number", Some(value @ Value::Number(_))) | ("boolean", Some(value @ Value::Bool(_))) => value.clone(),
            ("date", Some(Value::String(text))) if text.is_empty() => "<unknown>".into(),
            ("date", Some(Value::String(text))) => {
                text.parse().map_or("<invalid>".to_owned(), |then| time::age(then, now)).into()
            }
            _ => Value::Null,
        }
    }
}
