//! The ways in which a request can describe a change.

#[cfg(test)]
mod properties;
pub mod strategic;

use coracle_model::schema::Message;
use serde_json::Value;

use crate::{ApiError, Reason, Result};

const MAX_JSON_PATCH_OPERATIONS: usize = 10_000;
/// What the `copy` operations of one JSON patch may add. Each can double the object.
const MAX_COPIED_VALUES: usize = 1 << 20;

pub enum Patch {
    Json(json_patch::Patch),
    Merge(Value),
    Strategic(Value),
}

impl Patch {
    pub fn json(operations: Value) -> Result<Self> {
        let patch: json_patch::Patch = serde_json::from_value(operations).map_err(ApiError::bad_request)?;
        if patch.len() > MAX_JSON_PATCH_OPERATIONS {
            let count = patch.len();
            let message =
                format!("The allowed maximum operations in a JSON patch is {MAX_JSON_PATCH_OPERATIONS}, got {count}");
            return Err(ApiError::new(Reason::RequestEntityTooLarge, message));
        }
        Ok(Self::Json(patch))
    }

    /// Whether its target must hold `metadata.managedFields`. The merging patches can only replace them.
    pub(crate) fn reads_managed_fields(&self) -> bool {
        let Self::Json(operations) = self else { return false };
        operations.iter().any(|operation| operation.path().as_str().starts_with("/metadata/managedFields"))
    }

    /// `message` is absent for a kind with no built-in schema.
    pub fn apply(&self, message: Option<&Message>, target: &mut Value) -> Result<()> {
        match (self, message) {
            (Self::Json(patch), _) => apply_operations(patch, target),
            (Self::Merge(patch), _) => {
                json_patch::merge(target, patch);
                Ok(())
            }
            (Self::Strategic(patch), Some(message)) => strategic::merge(message, target, patch).map_err(|error| {
                let reason = match error.code() {
                    400 => Reason::BadRequest,
                    422 => Reason::Invalid,
                    _ => Reason::InternalError,
                };
                ApiError::new(reason, error)
            }),
            (Self::Strategic(_), None) => {
                Err(ApiError::new(Reason::UnsupportedMediaType, "this kind does not support strategic merge patches"))
            }
        }
    }
}

fn apply_operations(patch: &json_patch::Patch, target: &mut Value) -> Result<()> {
    use json_patch::PatchOperation::{Add, Copy, Move, Replace};
    let refuse = |cause: &dyn std::fmt::Display| {
        ApiError::new(Reason::Invalid, format_args!("the JSON patch cannot be applied: {cause}"))
    };
    let mut visited = 0;
    for operation in patch.iter() {
        let placed = match operation {
            Add(add) => Some(&add.value),
            Replace(replace) => Some(&replace.value),
            Copy(copy) => target.pointer(copy.from.as_str()),
            Move(r#move) => target.pointer(r#move.from.as_str()),
            _ => None,
        };
        if let Some((count, depth)) = placed.map(extent) {
            visited += count;
            if visited > MAX_COPIED_VALUES || depth + operation.path().count() > crate::MAX_DEPTH {
                return Err(refuse(&"it makes the object too large or too deep"));
            }
        }
        json_patch::patch_unsafe(target, std::slice::from_ref(operation))
            .map_err(|error| refuse(&format_args!("at {}: {}", error.path, error.kind)))?;
    }
    Ok(())
}

/// Roughly how many values `value` holds, with long strings counting for several, and how deep they nest.
pub(crate) fn extent(value: &Value) -> (usize, usize) {
    let grow = |(count, depth): (usize, usize), child| {
        let (child_count, child_depth) = extent(child);
        (count + child_count, depth.max(child_depth + 1))
    };
    match value {
        Value::Array(items) => items.iter().fold((1, 0), grow),
        Value::Object(members) => {
            members.values().fold((1 + members.keys().map(String::len).sum::<usize>() / 8, 0), grow)
        }
        Value::String(text) => (1 + text.len() / 8, 0),
        _ => (1, 0),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_json_patch_cannot_blow_the_object_up() {
        for operation in
            [json!({"op": "copy", "from": "/a", "path": "/a/-"}), json!({"op": "copy", "from": "/b", "path": "/b/b"})]
        {
            let patch = Patch::json(vec![operation; 200].into()).unwrap();
            let error = patch.apply(None, &mut json!({"a": ["text"], "b": {}})).unwrap_err();
            assert!(error.message.contains("too large or too deep"), "{error}");
        }
    }
}
