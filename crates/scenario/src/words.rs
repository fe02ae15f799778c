//! Small pieces of messages: lists, suggestions and values.

use std::fmt::Display;

use coracle_cluster::Outline;
use serde_json::Value;

const LONGEST_VALUE: usize = 200;
const LONGEST_LIST: usize = 5;

/// The known word that `word` is a slip for, if there is one.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let (allowed, lower) = ((word.len() / 4).clamp(1, 3), word.to_lowercase());
    let near = known.into_iter().filter(|it| *it != word && it.len().abs_diff(word.len()) <= allowed);
    let scored = near.map(|it| (strsim::osa_distance(&lower, &it.to_lowercase()), it));
    scored.filter(|(distance, _)| *distance <= allowed).min().map(|(_, it)| it)
}

/// The end of a sentence about a word that is not known.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, known).map(|nearest| format!(": did you mean {nearest}?")).unwrap_or_default()
}

pub fn not_one_of<'a>(word: &str, allowed: impl Iterator<Item = &'a str> + Clone) -> String {
    match nearest(word, allowed.clone()) {
        Some(nearest) => format!("{word:?} is not allowed: did you mean {nearest}?"),
        None => format!("{word:?} is not allowed: expected {}", either(allowed)),
    }
}

/// `a, b or c`.
pub fn either(words: impl IntoIterator<Item = impl Display>) -> String {
    let mut words = Vec::from_iter(words.into_iter().map(|word| word.to_string()));
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} or {last}", words.join(", ")) }
}

/// The first few, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    let mut items = items.into_iter();
    let mut shown = Vec::from_iter(items.by_ref().take(LONGEST_LIST).map(|item| item.to_string()));
    shown.extend(Some(items.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
    shown.join(separator)
}

pub fn noun_of(value: &Value) -> String {
    match value {
        Value::Null => "nothing".to_owned(),
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "a mapping".to_owned(),
        scalar => short(scalar.to_string()),
    }
}

pub fn short(text: String) -> String {
    match text.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}…", text.split_at(end).0),
        None => text,
    }
}

/// YAML on one line, with the keys in the order of `outline`.
pub fn flow(value: &Value, outline: Option<&Outline>) -> String {
    let inner = |name: &str, part| flow(part, outline.map(|it| it.part(name)));
    match value {
        Value::Array(items) => {
            let items = items.iter().enumerate().map(|(index, item)| inner(&index.to_string(), item));
            format!("[{}]", Vec::from_iter(items).join(", "))
        }
        Value::Object(members) => {
            let mut members = Vec::from_iter(members);
            members.sort_by_cached_key(|(key, _)| outline.and_then(|it| it.names().position(|name| name == *key)));
            let members = members.into_iter().map(|(key, member)| format!("{key}: {}", inner(key, member)));
            format!("{{{}}}", Vec::from_iter(members).join(", "))
        }
        Value::String(text) if !text.is_empty() && !text.contains(char::is_control) => text.clone(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_word_is_suggested() {
        let meant = |word| nearest(word, ["assert", "apply", "Deployment"]);
        assert_eq!(
            ["asert", "deploymnet", "expect", "apply"].map(meant),
            [Some("assert"), Some("Deployment"), None, None]
        );
    }

    #[test]
    fn a_long_list_is_cut_short() {
        assert_eq!(some_of(0..7, ", "), "0, 1, 2, 3, 4, and 2 more");
    }
}
