//! Counts, lists, amounts and quotations in sentences, and the word that a misspelt one was meant to be.

use std::fmt::Display;

use coracle_model::Quantity;
use coracle_scheduler::Resources;

const LISTED: usize = 3;
const LONGEST_QUOTATION: usize = 600;
const MIB: i64 = 1 << 20;

pub fn count(number: impl TryInto<u8> + Display + Copy, noun: &str) -> String {
    format!("{number} {noun}{}", if number.try_into().is_ok_and(|it| it == 1) { "" } else { "s" })
}

/// `a, b, c and 4 more`.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let mut words = Vec::from_iter(items.by_ref().take(LISTED).map(|it| it.to_string()));
    let last = match items.count() {
        0 => words.pop().unwrap_or_default(),
        more => format!("{more} more"),
    };
    if words.is_empty() { last } else { format!("{} and {last}", words.join(", ")) }
}

pub fn shorten(lines: &mut Vec<String>, most: usize) {
    if lines.len() > most + 1 {
        let more = lines.drain(most..).count();
        lines.push(format!("and {more} more"));
    }
}

pub fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub fn uncapitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect()
}

/// Someone else's message, on one line and of a bearable length.
pub fn quoted(text: &str) -> String {
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    let kept = &text[..text.floor_char_boundary(LONGEST_QUOTATION)];
    if kept.len() < text.len() { format!("{kept}…") } else { text }
}

/// An amount in the units of [`Resources`], as a quantity that is no larger.
pub fn amount(resource: &str, amount: i64) -> String {
    let is_bytes =
        [Resources::MEMORY, Resources::EPHEMERAL_STORAGE].contains(&resource) || resource.starts_with("hugepages-");
    match amount / MIB {
        _ if resource == Resources::CPU => Quantity::from_millis(amount).to_string(),
        mebibytes @ 1.. if is_bytes && mebibytes % 1024 == 0 => format!("{}Gi", mebibytes / 1024),
        mebibytes @ 1.. if is_bytes => format!("{mebibytes}Mi"),
        _ => amount.to_string(),
    }
}

/// How many slips of the finger lie between two different words, if they are few.
pub fn slips(word: &str, other: &str) -> Option<usize> {
    let allowed = (word.len().max(other.len()) / 4).clamp(1, 3);
    let distance = || strsim::osa_distance(&word.to_lowercase(), &other.to_lowercase());
    (word != other && word.len().abs_diff(other.len()) <= allowed).then(distance).filter(|it| *it <= allowed)
}

pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    known.into_iter().filter_map(|it| Some((slips(word, it)?, it))).min().map(|(_, it)| it)
}

pub fn suggestion(nearest: &Option<String>) -> String {
    nearest.as_ref().map(|it| format!(": did you mean {it}?")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_cut_short() {
        assert_eq!(
            [0, 1, 2, 3, 5].map(|length| some_of(0..length)),
            ["", "0", "0 and 1", "0, 1 and 2", "0, 1, 2 and 2 more"]
        );
    }

    #[test]
    fn only_a_near_word_is_suggested() {
        let meant = |word| nearest(word, ["batch", "web", "gpu-large"]);
        assert_eq!(
            ["bacth", "Web", "gpu_larg", "db", "web"].map(meant),
            [Some("batch"), Some("web"), Some("gpu-large"), None, None]
        );
    }
}
