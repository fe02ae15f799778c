//! The rows and columns that `kubectl get` prints.

use coracle_api::kind::Kind;
use coracle_model::Object;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use serde_json::{Value, json};

pub fn columns(kind: &Kind) -> Value {
    let define = |column: coracle_api::kind::Column| json!({"name": column.name, "type": column.value_type, "format": column.format, "description": "", "priority": column.priority});
    kind.rules.columns().into_iter().map(define).collect()
}

/// `include` is the query's `includeObject`.
pub fn row(kind: &Kind, object: &Object, include: &str, api_version: &str, now: Timestamp) -> Value {
    let mut value = object.to_served_value();
    let mut row = json!({"cells": kind.rules.cells(&value, now)});
    match include {
        "None" => {}
        "Object" => row.set("object", value),
        _ => {
            row.set("object", json!({"kind": "PartialObjectMetadata", "apiVersion": api_version}));
            row.at("object").set("metadata", value.remove("metadata"));
        }
    }
    row
}
