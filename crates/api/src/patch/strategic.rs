//! Strategic merge patch: a merge patch that knows which lists merge, and by which key.

mod list;

use coracle_model::schema::{Field, Message, Shape};
use serde_json::{Map, Value};

const DIRECTIVE: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const SET_ORDER: &str = "$setElementOrder/";
const DELETE_FROM_LIST: &str = "$deleteFromPrimitiveList/";

/// Why a patch cannot be applied.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum StrategicError {
    #[error("invalid JSON document")]
    NotAnObject,
    #[error("invalid patch format of retainKeys")]
    MalformedRetainKeys,
    #[error("invalid patch format of setElementOrder list")]
    MalformedOrder,
    #[error("lists of lists are not supported")]
    NestedList,
    #[error("list element types are not identical")]
    MixedList,
    #[error("unknown patch type: {0}")]
    UnknownDirective(Value),
    #[error("map: {item} does not contain declared merge key: {key}")]
    NoMergeKey { item: Value, key: &'static str },
    #[error("the order in the patch list doesn't match its $setElementOrder list")]
    ContradictoryOrder,
}

impl StrategicError {
    /// The HTTP status that upstream answers with. It takes some faults of the client for its own.
    pub fn code(&self) -> u16 {
        match self {
            Self::NotAnObject | Self::MalformedRetainKeys | Self::MalformedOrder => 400,
            Self::NestedList => 422,
            Self::MixedList | Self::UnknownDirective(_) | Self::NoMergeKey { .. } | Self::ContradictoryOrder => 500,
        }
    }
}

/// Applies `patch` to `target`, an object of the type `message`. After an error, `target` is partly patched.
///
/// Types are not checked, and unknown fields are copied: conform the result.
pub fn merge(message: &Message, target: &mut Value, patch: &Value) -> Result<(), StrategicError> {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => merge_object(Some(message), target, patch),
        _ => Err(StrategicError::NotAnObject),
    }
}

/// Without a message this is a plain map, none of whose lists merge.
fn merge_object(
    message: Option<&Message>,
    target: &mut Map<String, Value>,
    patch: &Map<String, Value>,
) -> Result<(), StrategicError> {
    if let Some(directive) = patch.get(DIRECTIVE) {
        *target = match directive.as_str() {
            Some("replace") => patch.clone(),
            Some("delete") => Map::new(),
            _ => return Err(StrategicError::UnknownDirective(directive.clone())),
        };
        target.remove(DIRECTIVE);
        return Ok(());
    }
    if let Some(retained) = patch.get(RETAIN_KEYS) {
        retain_keys(target, retained, patch)?;
    }
    let field = |name: &str| message?.field(name);
    let orders = || patch.iter().filter_map(|(key, order)| Some((key.strip_prefix(SET_ORDER)?, order)));
    for (name, order) in orders() {
        merge_in_order(field(name), target, name, patch.get(name), order)?;
    }
    for (key, change) in patch {
        if let Some(name) = key.strip_prefix(DELETE_FROM_LIST) {
            if let (Some(Value::Array(items)), Value::Array(unwanted)) = (target.get_mut(name), change) {
                list::remove_all(items, unwanted);
            }
        } else if key != RETAIN_KEYS && !key.starts_with(SET_ORDER) && !patch.contains_key(&format!("{SET_ORDER}{key}"))
        {
            merge_member(field(key), target, key, change)?;
        }
    }
    Ok(())
}

fn retain_keys(
    target: &mut Map<String, Value>,
    retained: &Value,
    patch: &Map<String, Value>,
) -> Result<(), StrategicError> {
    let retained = retained.as_array().ok_or(StrategicError::MalformedRetainKeys)?;
    let retained: rustc_hash::FxHashSet<_> = retained.iter().filter_map(Value::as_str).collect();
    let is_directive =
        |key: &str| key == RETAIN_KEYS || key.starts_with(SET_ORDER) || key.starts_with(DELETE_FROM_LIST);
    if patch.iter().any(|(key, change)| !change.is_null() && !is_directive(key) && !retained.contains(key.as_str())) {
        return Err(StrategicError::MalformedRetainKeys);
    }
    target.retain(|key, _| retained.contains(key.as_str()));
    Ok(())
}

fn merge_member(
    field: Option<&Field>,
    target: &mut Map<String, Value>,
    name: &str,
    change: &Value,
) -> Result<(), StrategicError> {
    match (target.get_mut(name), change) {
        (Some(Value::Object(present)), Value::Object(change)) if !has_strategy(field, "replace") => {
            let message = field.filter(|field| matches!(field.shape, Shape::Message(_)));
            merge_object(message.and_then(|field| field.shape.message()), present, change)?;
        }
        (Some(Value::Array(present)), Value::Array(change)) => {
            list::merge(field, present, change)?;
        }
        (Some(present @ Value::Object(_)), Value::Object(_)) => *present = change.clone(),
        _ => match as_new_value(change).filter(|value| !value.is_null()) {
            Some(value) => drop(target.insert(name.to_owned(), value)),
            None => drop(target.remove(name)),
        },
    }
    Ok(())
}

fn merge_in_order(
    field: Option<&Field>,
    target: &mut Map<String, Value>,
    name: &str,
    change: Option<&Value>,
    order: &Value,
) -> Result<(), StrategicError> {
    let order = order.as_array().ok_or(StrategicError::MalformedOrder)?;
    let change = change.map(|change| change.as_array().ok_or(StrategicError::MalformedOrder)).transpose()?;
    let key = field.and_then(|field| field.merge_key);
    list::check_order(key, change.map_or(&[], Vec::as_slice), order)?;
    match (target.get_mut(name), change) {
        (Some(Value::Array(present)), Some(change)) => {
            let earlier = list::merge(field, present, change)?;
            list::arrange(key, present, order, &earlier);
        }
        (Some(Value::Array(present)), None) => list::arrange(key, present, order, &list::identities(key, present)),
        (None | Some(Value::Null), Some(change)) => {
            let mut items = change.iter().filter_map(as_new_value).collect();
            list::arrange(key, &mut items, order, &[]);
            target.insert(name.to_owned(), items.into());
        }
        (None | Some(Value::Null), None) => {}
        (Some(_), _) => return Err(StrategicError::MalformedOrder),
    }
    Ok(())
}

/// A part of the patch that has nothing to merge with, less its deletions: nulls, and whatever has a directive.
fn as_new_value(change: &Value) -> Option<Value> {
    Some(match change {
        Value::Object(members) if members.contains_key(DIRECTIVE) => return None,
        Value::Object(members) => {
            let kept = members.iter().filter(|(_, member)| !member.is_null());
            Value::Object(kept.filter_map(|(key, member)| Some((key.clone(), as_new_value(member)?))).collect())
        }
        Value::Array(items) => items.iter().filter_map(as_new_value).collect(),
        scalar => scalar.clone(),
    })
}

fn has_strategy(field: Option<&Field>, strategy: &str) -> bool {
    field.is_some_and(|field| field.patch_strategies.contains(&strategy))
}

#[cfg(test)]
mod tests {
    use coracle_model::schema::message_for;
    use serde_json::json;

    use super::*;

    fn patched(mut pod: Value, patch: Value) -> Result<Value, StrategicError> {
        merge(message_for("v1", "Pod").unwrap(), &mut pod, &patch).map(|()| pod)
    }

    /// Containers named by the letters of `names`. A capital deletes.
    fn containers(names: &str) -> Value {
        let container = |name: char| match name.is_uppercase() {
            true => json!({"name": name.to_ascii_lowercase(), "$patch": "delete"}),
            false => json!({"name": name}),
        };
        names.chars().map(container).collect()
    }

    #[test]
    fn keyed_lists_merge_and_others_are_replaced() {
        let pod =
            json!({"spec": {"containers": [{"name": "a", "image": "1", "args": ["x"], "tty": true}, {"name": "b"}]}});
        let patch = json!({"spec": {"containers": [{"name": "a", "args": ["y"], "tty": null}]}});
        let expected = json!({"spec": {"containers": [{"name": "a", "image": "1", "args": ["y"]}, {"name": "b"}]}});
        assert_eq!(patched(pod, patch), Ok(expected));
    }

    #[test]
    fn items_end_up_in_upstreams_order() {
        let cases = [
            ("abc", "d", None, "dabc"),
            ("abc", "bd", None, "abdc"),
            ("abc", "ca", None, "bca"),
            ("abc", "B", None, "ac"),
            ("abc", "", Some("cba"), "cba"),
            ("abc", "d", Some("acd"), "abcd"),
            ("ab", "c", Some("ac"), "acb"),
            ("abx", "cA", Some("bc"), "bxc"),
        ];
        for (present, change, order, expected) in cases {
            let mut patch = json!({"spec": {"containers": containers(change)}});
            if let Some(order) = order {
                patch["spec"]["$setElementOrder/containers"] = containers(order);
            }
            let pod = patched(json!({"spec": {"containers": containers(present)}}), patch).unwrap();
            assert_eq!(pod["spec"]["containers"], containers(expected), "{present} + {change}");
        }
    }

    #[test]
    fn a_list_of_strings_merges_as_a_set() {
        let pod = json!({"metadata": {"finalizers": ["a", "b"]}});
        let patch = json!({"metadata": {"finalizers": ["b", "c"], "$deleteFromPrimitiveList/finalizers": ["a"]}});
        assert_eq!(patched(pod, patch), Ok(json!({"metadata": {"finalizers": ["b", "c"]}})));
    }

    #[test]
    fn directives_replace_and_empty() {
        let pod = json!({"metadata": {"labels": {"a": "1"}, "annotations": {"a": "1"}}, "spec": {"containers": containers("ab")}});
        let patch = json!({
            "metadata": {"labels": {"$patch": "replace", "b": "2"}, "annotations": {"$patch": "delete"}},
            "spec": {"containers": [{"$patch": "replace"}, {"name": "c"}], "volumes": [{"name": "v", "$patch": "delete"}]},
        });
        let spec = json!({"containers": containers("c"), "volumes": []});
        assert_eq!(
            patched(pod, patch),
            Ok(json!({"metadata": {"labels": {"b": "2"}, "annotations": {}}, "spec": spec}))
        );
    }

    #[test]
    fn retain_keys_clears_the_other_members_of_a_union() {
        let pod = json!({"spec": {"volumes": [{"name": "v", "emptyDir": {}}]}});
        let patch = json!({"spec": {"volumes": [{"name": "v", "secret": {}, "$retainKeys": ["name", "secret"]}]}});
        assert_eq!(patched(pod, patch), Ok(json!({"spec": {"volumes": [{"name": "v", "secret": {}}]}})));
    }

    #[test]
    fn malformed_patches_are_refused_with_upstreams_codes() {
        for (spec, code) in [
            (json!({"$retainKeys": ["a"], "b": 1}), 400),
            (json!({"$setElementOrder/containers": 1}), 400),
            (json!({"containers": [{"image": "x"}]}), 500),
            (json!({"containers": ["x"]}), 500),
            (json!({"$patch": "mix"}), 500),
            (json!({"containers": containers("ab"), "$setElementOrder/containers": containers("ba")}), 500),
        ] {
            let refusal =
                patched(json!({"spec": {"containers": containers("ab")}}), json!({"spec": spec})).unwrap_err();
            assert_eq!(refusal.code(), code, "{refusal}");
        }
        assert_eq!(patched(json!({}), json!([])), Err(StrategicError::NotAnObject));
    }
}
