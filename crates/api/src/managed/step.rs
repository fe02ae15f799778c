//! The steps of a path as FieldsV1 spells them: `f:name`, `k:{"name":"web"}` and `v:"value"`.

use std::fmt::Write;

use coracle_model::json::Json;
use serde_json::Value;

use super::layout::{Identity, Layout};

/// The step to `item` in a list, or why it has none.
pub(super) fn of_item(items: &dyn Layout, identity: &Identity, item: &Value) -> Result<String, &'static str> {
    let mut step = String::with_capacity(48);
    let Identity::Keys(keys) = identity else {
        step.push_str("v:");
        write_json(item, &mut step);
        return match item {
            Value::Null => Err("associative list without keys has an element that's an explicit null"),
            Value::Object(_) => Err("associative list without keys has an element that's a map type"),
            Value::Array(_) => Err("not supported: associative list with lists as elements"),
            _ => Ok(step),
        };
    };
    let members = match item {
        Value::Object(members) => members,
        Value::Null => return Err("associative list with keys may not have a null element"),
        _ => return Err("associative list with keys may not have non-map elements"),
    };
    let mut sorted;
    let mut keys = keys;
    if !keys.is_sorted() {
        sorted = keys.clone();
        sorted.sort_unstable();
        keys = &sorted;
    }
    step.push_str("k:{");
    for &key in keys {
        if let Some(value) = members.get(key).or_else(|| items.member(key)?.layout.default_value()) {
            if !step.ends_with('{') {
                step.push(',');
            }
            write_string(key, &mut step);
            step.push(':');
            write_json(value, &mut step);
        }
    }
    if step.ends_with('{') {
        return Err("associative list with keys has an element that omits all key fields");
    }
    step.push('}');
    Ok(step)
}

/// The items of `list` that have a step, sorted by it. Repeats keep their order.
pub(super) fn sorted_items<'a>(items: &dyn Layout, identity: &Identity, list: &'a Value) -> Vec<(String, &'a Value)> {
    let with_step = |item| Some((of_item(items, identity, item).ok()?, item));
    let mut sorted: Vec<_> = list.items().iter().filter_map(with_step).collect();
    sorted.sort_by(|(left, _), (right, _)| left.cmp(right));
    sorted
}

/// Such a step is passed over, since a later version of the format may add types.
pub(super) fn is_of_unknown_type(step: &str) -> bool {
    matches!(step.as_bytes(), [letter, b':', ..] if !b"fkvi".contains(letter))
}

/// The one spelling of a step that a client wrote. `None` if it is malformed.
pub(super) fn canonical(step: &str) -> Option<String> {
    let (prefix, rest) = step.split_at_checked(2)?;
    let mut spelt = prefix.to_owned();
    match prefix {
        "f:" => spelt.push_str(rest),
        "k:" => write_json(&serde_json::from_str(rest).ok().filter(Value::is_object)?, &mut spelt),
        "v:" => write_json(&serde_json::from_str(rest).ok()?, &mut spelt),
        "i:" => write_json(&rest.parse::<i64>().ok()?.into(), &mut spelt),
        _ => return None,
    }
    Some(spelt)
}

/// As messages show it: `.name`, `[name="web"]` or `[="value"]`.
pub(super) fn display(step: &str) -> String {
    let parse = |json| serde_json::from_str::<Value>(json).unwrap_or_default();
    match step.split_once(':') {
        Some(("f", name)) => format!(".{name}"),
        Some(("k", keys)) => {
            let keys = Vec::from_iter(parse(keys).members().map(|(name, value)| format!("{name}={value}")));
            format!("[{}]", keys.join(","))
        }
        Some(("v", value)) => format!("[={}]", parse(value)),
        other => format!("[{}]", other.map_or(step, |(_, index)| index)),
    }
}

/// Appends `value` as Go prints it, which differs from `serde_json` in what it escapes.
pub(super) fn write_json(value: &Value, out: &mut String) {
    match value {
        Value::String(text) => write_string(text, out),
        other => escape_markup(&other.to_string(), out),
    }
}

pub(super) fn write_string(text: &str, out: &mut String) {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\' | b'<' | b'>' | b'&')) {
        out.push('"');
        out.push_str(text);
        out.push('"');
    } else {
        escape_markup(&Value::from(text).to_string(), out);
    }
}

fn escape_markup(json: &str, out: &mut String) {
    for character in json.chars() {
        match character {
            // Writing to a string cannot fail.
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => drop(write!(out, "\\u{:04x}", u32::from(character))),
            _ => out.push(character),
        }
    }
}
