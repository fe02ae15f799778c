//! Lays an applied manifest over an object, and takes out what its manager has given up.

use coracle_model::json::Json;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::layout::{Form, Identity, Layout, member_or_deduced};
use super::{set, step};

pub(super) fn merge(layout: &dyn Layout, live: &mut Value, manifest: &Value) {
    match (layout.form(), &mut *live, manifest) {
        (Form::Object { atomic: false } | Form::Deduced, Value::Object(members), Value::Object(_) | Value::Null)
            if !members.is_empty() =>
        {
            for (name, value) in manifest.members() {
                merge(member_or_deduced(layout, name).layout, live.at(name), value);
            }
        }
        (Form::List { items, identity: identity @ (Identity::Value | Identity::Keys(_)) }, Value::Array(list), _)
            if !list.is_empty() =>
        {
            *list = merge_items(items, &identity, std::mem::take(list), manifest.items());
        }
        _ => *live = manifest.clone(),
    }
}

/// The manifest's items take its order. The others stay between the neighbours that they had.
fn merge_items(layout: &dyn Layout, identity: &Identity, live: Vec<Value>, stated: &[Value]) -> Vec<Value> {
    let step = |item| step::of_item(layout, identity, item).ok();
    let places: FxHashMap<String, usize> =
        stated.iter().zip(0..).filter_map(|(item, at)| Some((step(item)?, at))).collect();

    /// One position of the live list.
    enum Slot {
        Unstated(Value),
        /// Holds the item that has this place in the manifest.
        Stated(usize),
    }
    // What each stated item is laid over. Items that share a step are all replaced.
    let mut bases: Vec<Option<Value>> = vec![None; stated.len()];
    let slots = Vec::from_iter(live.into_iter().map(|item| {
        let place = step::of_item(layout, identity, &item).ok().and_then(|step| places.get(&step));
        match place.and_then(|&place| Some((place, bases.get_mut(place)?))) {
            Some((place, base)) => {
                *base = Some(if base.is_none() { item } else { Value::Null });
                Slot::Stated(place)
            }
            None => Slot::Unstated(item),
        }
    }));

    let shared = Vec::from_iter(bases.iter().zip(0..).filter(|(base, _)| base.is_some()).map(|(_, place)| place));
    let mut shared = shared.into_iter().peekable();
    let mut pending = bases.into_iter().zip(stated).map(|(base, item)| {
        let mut merged = base.unwrap_or_default();
        merge(layout, &mut merged, item);
        merged
    });
    let mut merged = Vec::new();
    for slot in slots {
        match slot {
            Slot::Unstated(item) => merged.push(item),
            // An item that is out of turn gives up its position.
            Slot::Stated(place) if shared.next_if_eq(&place).is_none() => {}
            Slot::Stated(place) => {
                let due = place + 1 - (stated.len() - pending.len());
                merged.extend(pending.by_ref().take(due));
            }
        }
    }
    merged.extend(pending);
    merged
}

/// Removes from `value` what lies in the tree `released` and not in the tree `owned`. Tells whether anything went.
///
/// A field of a struct counts as in a tree when anything below it is. What loses its last part becomes null.
pub(super) fn prune(layout: &dyn Layout, value: &mut Value, released: &Value, owned: &Value) -> bool {
    let mut pruned = false;
    let mut keeps = |step: &str, layout: &dyn Layout, declared: bool, part: &mut Value| {
        let Some(released) = released.get(step) else { return true };
        let holds = |node: &Value| set::is_member(node) || (declared && node.is_object());
        let goes = holds(released) && !holds(&owned[step]);
        pruned |= goes || prune(layout, part, released, &owned[step]);
        !goes
    };
    match (layout.form(), &mut *value) {
        (Form::Object { atomic: false } | Form::Deduced, Value::Object(members)) => members.retain(|name, part| {
            let member = member_or_deduced(layout, name);
            keeps(&format!("f:{name}"), member.layout, member.declared, part)
        }),
        (Form::List { items, identity: identity @ (Identity::Value | Identity::Keys(_)) }, Value::Array(list)) => {
            list.retain_mut(|item| {
                step::of_item(items, &identity, item).map_or(true, |step| keeps(&step, items, false, item))
            });
        }
        _ => {}
    }
    if pruned && value.is_zero() {
        *value = Value::Null;
    }
    pruned
}
