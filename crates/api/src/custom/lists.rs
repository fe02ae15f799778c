//! Lists that are sets or maps: what identifies an item, and that no two are the same.

use coracle_model::json::Json;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::schema::{ListType, Schema};
use crate::validation::Field;

/// The members of `item` that `keys` names.
fn identity(keys: &[String], item: &Value) -> Value {
    keys.iter().filter_map(|key| Some((key.clone(), item.get(key)?.clone()))).collect()
}

/// Finds what an item was before an update. Only the items of a map have a past.
pub fn predecessors<'a>(
    schema: &'a Schema,
    old_list: Option<&'a Value>,
) -> impl Fn(&Value) -> Option<&'a Value> + use<'a> {
    let (keys, old_items) = match (&schema.list_type, old_list) {
        (ListType::Map(keys), Some(old)) => (keys.as_slice(), old.items()),
        _ => Default::default(),
    };
    let known: FxHashMap<_, _> = old_items.iter().rev().map(|item| (identity(keys, item), item)).collect();
    move |item| known.get(&identity(keys, item)).copied()
}

/// Validates every set and map at or below `field`.
pub fn validate(schema: &Schema, field: Field) {
    match field.value {
        Value::Object(members) => {
            for (name, _) in members.iter().filter(|(_, member)| member.is_object() || member.is_array()) {
                schema.member(name).into_iter().for_each(|member| validate(member, schema.enter(field, name)));
            }
        }
        Value::Array(items) => {
            match &schema.list_type {
                ListType::Atomic => {}
                ListType::Set => blame_repeats(field, Value::clone),
                ListType::Map(keys) => match items.iter().position(|item| !item.is_object() && !item.is_null()) {
                    Some(index) => field.index(index).invalid("must be an object for an array of list-type map"),
                    None => blame_repeats(field, |item| identity(keys, item)),
                },
            }
            if let Some(items) = &schema.items {
                field.each().for_each(|item| validate(items, item));
            }
        }
        _ => {}
    }
}

/// Blames the second item of each identity.
fn blame_repeats(list: Field, identify: impl Fn(&Value) -> Value) {
    let mut counts = FxHashMap::<Value, usize>::default();
    for (index, item) in list.items().iter().enumerate() {
        if *counts.entry(identify(item)).and_modify(|count| *count += 1).or_insert(1) == 2 {
            list.index(index).showing(&identify(item)).duplicate();
        }
    }
}
