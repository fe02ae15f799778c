//! Merges the lists of a strategic merge patch, and orders the result as upstream does.
//!
//! An item's identity is the value of its merge key, or the item itself in a list of scalars.

use std::mem::{discriminant, take};

use coracle_model::schema::Field;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::{DIRECTIVE, StrategicError, has_strategy, merge_object};

type MergeKey = Option<&'static str>;

/// Merges `change` into `items`. Returns the earlier order of identities, for a `$setElementOrder` to build on.
pub(super) fn merge(
    field: Option<&Field>,
    items: &mut Vec<Value>,
    change: &[Value],
) -> Result<Vec<Value>, StrategicError> {
    let key = field.and_then(|field| field.merge_key);
    let before = identities(key, items);
    if !has_strategy(field, "merge") {
        *items = change.to_vec();
        return Ok(before);
    }
    check_uniform(items.iter().chain(change))?;
    let (directives, change): (Vec<_>, Vec<_>) = change.iter().cloned().partition(|item| item.get(DIRECTIVE).is_some());
    let replace = apply_directives(key, items, &directives)?;
    let earlier = identities(key, items);
    if replace {
        *items = change;
        return Ok(earlier);
    }
    if key.is_none() {
        let mut seen = FxHashSet::default();
        items.retain(|item| seen.insert(item.clone()));
    }
    let mut places: FxHashMap<_, _> = positions(&identities(key, items)).map(|(id, at)| (id.clone(), at)).collect();
    for item in &change {
        let place = *places.entry(required_identity(key, item)?.clone()).or_insert(items.len());
        match (items.get_mut(place), item) {
            (Some(Value::Object(present)), Value::Object(item)) => {
                merge_object(field.and_then(|field| field.shape.message()), present, item)?;
            }
            (Some(_), _) => {}
            (None, _) => items.push(item.clone()),
        }
    }
    let mut unordered = identities(key, items);
    arrange(key, items, &change, &earlier);
    // Upstream merges in place, so new items that fill the slots of deleted ones count as having been there.
    unordered.truncate(before.len());
    Ok(unordered)
}

/// Deletes what `directives` name, and tells whether one asks for the list to be replaced.
fn apply_directives(key: MergeKey, items: &mut Vec<Value>, directives: &[Value]) -> Result<bool, StrategicError> {
    let mut deleted = FxHashSet::default();
    let mut replace = false;
    for item in directives {
        match item[DIRECTIVE].as_str() {
            Some("delete") => drop(deleted.insert(required_identity(key, item)?)),
            Some("replace") => replace = true,
            _ => return Err(StrategicError::UnknownDirective(item[DIRECTIVE].clone())),
        }
    }
    items.retain(|item| !deleted.contains(identity(key, item)));
    Ok(replace)
}

pub(super) fn remove_all(items: &mut Vec<Value>, unwanted: &[Value]) {
    let unwanted: FxHashSet<_> = unwanted.iter().collect();
    items.retain(|item| !unwanted.contains(item));
}

/// Puts the items that `order` names in that order. Each of the others goes before the next named item only if it
/// stood before that one in `earlier`.
pub(super) fn arrange(key: MergeKey, items: &mut Vec<Value>, order: &[Value], earlier: &[Value]) {
    let order = identities(key, order);
    let wanted: FxHashMap<_, _> = positions(&order).collect();
    let earlier: FxHashMap<_, _> = positions(earlier).collect();
    let was_at = |item: &Value| earlier.get(identity(key, item)).copied();
    let (mut named, mut others): (Vec<_>, Vec<_>) =
        take(items).into_iter().partition(|item| wanted.contains_key(identity(key, item)));
    named.sort_by_key(|item| wanted.get(identity(key, item)).copied());
    others.sort_by_key(was_at);
    let mut others = others.into_iter().peekable();
    for item in named {
        let stood_before = |other: &Value| was_at(other).zip(was_at(&item)).is_some_and(|(other, own)| other < own);
        items.extend(std::iter::from_fn(|| others.next_if(stood_before)));
        items.push(item);
    }
    items.extend(others);
}

/// Requires the changed items to come in the order that `order` gives them.
pub(super) fn check_order(key: MergeKey, change: &[Value], order: &[Value]) -> Result<(), StrategicError> {
    if order.is_empty() {
        return Ok(());
    }
    let order: Vec<_> = order.iter().map(|item| required_identity(key, item)).collect::<Result<_, _>>()?;
    let mut remaining = order.into_iter();
    for item in change.iter().filter(|item| item.get(DIRECTIVE).is_none()) {
        let changed = required_identity(key, item)?;
        remaining.find(|listed| *listed == changed).ok_or(StrategicError::ContradictoryOrder)?;
    }
    Ok(())
}

fn check_uniform<'a>(mut items: impl Iterator<Item = &'a Value>) -> Result<(), StrategicError> {
    match items.next() {
        Some(Value::Array(_)) => Err(StrategicError::NestedList),
        Some(first) if items.any(|item| discriminant(item) != discriminant(first)) => Err(StrategicError::MixedList),
        _ => Ok(()),
    }
}

pub(super) fn identities(key: MergeKey, items: &[Value]) -> Vec<Value> {
    items.iter().map(|item| identity(key, item).clone()).collect()
}

fn identity(key: MergeKey, item: &Value) -> &Value {
    key.map_or(item, |key| &item[key])
}

fn required_identity(key: MergeKey, item: &Value) -> Result<&Value, StrategicError> {
    key.map_or(Ok(item), |key| item.get(key).ok_or_else(|| StrategicError::NoMergeKey { item: item.clone(), key }))
}

/// Backwards, so that in a map the first of two equal identities wins.
fn positions(identities: &[Value]) -> impl Iterator<Item = (&Value, usize)> {
    identities.iter().enumerate().rev().map(|(position, identity)| (identity, position))
}
