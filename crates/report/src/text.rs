//! Making logs plain, and short enough to show.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};

/// Declares regular expressions that are compiled at their first use.
macro_rules! patterns {
    ($($(#[$doc:meta])* $name:ident = $source:expr;)+) => {
        $($(#[$doc])* static $name: $crate::text::Pattern =
            $crate::text::Pattern::new(|| $crate::text::compile($source));)+
    };
}
pub(crate) use patterns;

pub type Pattern = LazyLock<Regex>;

#[expect(clippy::expect_used, reason = "the sources are constants, and the tests compile each")]
pub fn compile(source: &'static str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

patterns! {
    /// A terminal's control sequence, or a colour code with what JUnit writers put in place of its escape character.
    TERMINAL_CODE = concat!(
        r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\(B|",
        r"(?:\x{fffd}|\x{241b}|#x1B|&(?:amp)?#(?:27|x1[bB]);|\\(?:x1[bB]|u001[bB]|033|e)|\^\[)\[[0-9;]*[mK]",
    );
    /// A colour code that has lost its escape character, or with the group, a duration in brackets.
    BARE_COLOUR = r"\??\[0m|\??\[[0-9;]{1,16}m(\]|[0-9.]+s)?";
    /// A first line that leaves the substance to the next, as most of Gomega's do.
    LEAD_IN = r":\z|\AExpected\z|\A(?:Timed out|Failed) after [0-9.]+s\.\z";
    /// The type and address with which Gomega introduces an error.
    GO_ERROR_HEADER = r#"<\*[^<>]*>:(?: \{\s*(?:s|msg):)?"#;
}

const SUMMARY_BYTES: usize = 240;

/// Whether XML 1.0 allows the character, and it is no terminal control.
pub fn is_printable(character: char) -> bool {
    matches!(character, '\t' | '\n') || !(character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}'))
}

/// Without colour codes and control characters, and with lines that end in a line feed.
pub fn plain(text: &str) -> String {
    let mut text = TERMINAL_CODE.replace_all(text, "").into_owned();
    // Only a reset shows that `[1m` is a colour.
    if text.contains("[0m") {
        let keep_duration = |found: &Captures| found.get(1).map_or("", |_| &found[0]).to_owned();
        text = BARE_COLOUR.replace_all(&text, keep_duration).into_owned();
    }
    text = text.replace("\r\n", "\n").replace('\r', "\n");
    text.retain(is_printable);
    text
}

/// A message's first line, with its paragraph if that line only leads in.
pub fn summary(message: &str) -> String {
    let message = plain(&message[..message.floor_char_boundary(8 * SUMMARY_BYTES)]);
    let message = GO_ERROR_HEADER.replace_all(&message, "");
    let mut lines = message.trim().lines().map(str::trim);
    let mut summary = lines.next().unwrap_or_default().to_owned();
    if LEAD_IN.is_match(&summary) {
        lines.take_while(|line| !matches!(*line, "" | "}")).for_each(|line| summary.extend([" ", line]));
    }
    let summary = summary.trim_end_matches(',').split_whitespace().collect::<Vec<_>>().join(" ");
    match summary.len() {
        0..=SUMMARY_BYTES => summary,
        _ => format!("{}…", &summary[..summary.floor_char_boundary(SUMMARY_BYTES)]),
    }
}

/// About `limit` bytes of `text`, from its start and its end. The cuts fall between lines where those are short.
pub fn cut_middle(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let head = &text[..text.floor_char_boundary(limit / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - limit / 2)..];
    let head = head.rsplit_once('\n').map(|(lines, _)| lines).filter(|lines| lines.len() > limit / 4).unwrap_or(head);
    let tail = tail.split_once('\n').map(|(_, lines)| lines).filter(|lines| lines.len() > limit / 4).unwrap_or(tail);
    Cow::Owned(format!("{head}\n[… {} bytes left out …]\n{tail}", text.len() - head.len() - tail.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colour_codes_go_however_they_were_mangled() {
        for escape in ["\x1b", "\u{fffd}", "#x1B", "&#27;", "&amp#27;", r"\u001b", r"\x1b", "^[", "?", ""] {
            assert_eq!(plain(&format!("{escape}[1;32mSTEP{escape}[0m:\tgo\0\r\n")), "STEP:\tgo\n", "{escape}");
        }
    }

    #[test]
    fn durations_in_brackets_are_not_colours() {
        assert_eq!(plain("rate(x[5m]) [1m30s] [1mbold[0m"), "rate(x[5m]) [1m30s] bold");
        assert_eq!(plain("[5m later]"), "[5m later]");
    }

    #[test]
    fn a_summary_goes_on_past_a_line_that_says_nothing() {
        assert_eq!(summary("\ntimed out\nat line 3"), "timed out");
        assert_eq!(
            summary("Expected\n  <int>: 1\nto equal\n  <int>: 2\n\nmore"),
            "Expected <int>: 1 to equal <int>: 2"
        );
        let gomega =
            "Unexpected error:\n  <*errors.errorString | 0xc02>: {\n    s: \"no room\",\n  }\n  no room\noccurred";
        assert_eq!(summary(gomega), "Unexpected error: \"no room\"");
        assert_eq!(summary("Timed out after 60.001s.\nno event"), "Timed out after 60.001s. no event");
        assert_eq!(summary(&"é".repeat(5000)), "é".repeat(120) + "…");
    }

    #[test]
    fn a_cut_keeps_both_ends_and_whole_characters() {
        assert_eq!(cut_middle("first\nsecond\nthird\nfinal", 16), "first\n[… 14 bytes left out …]\nfinal");
        assert_eq!(cut_middle("ééééé", 7), "é\n[… 6 bytes left out …]\né");
        assert_eq!(cut_middle("short", 5), "short");
    }
}
