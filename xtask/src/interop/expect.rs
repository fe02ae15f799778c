//! Checks on what a program printed.

use anyhow::{Result, ensure};

/// Each of `parts` is in `text`, where any run of white space counts as one space.
pub fn mentions(text: &str, parts: &[&str]) -> Result<()> {
    let flat = flatten(text);
    for part in parts {
        ensure!(flat.contains(part), "expected {part:?} in:\n{text}");
    }
    Ok(())
}

/// `text` is `expected`, apart from white space.
pub fn reads(text: &str, expected: &str) -> Result<()> {
    ensure!(flatten(text) == flatten(expected), "expected {expected:?}, got {text:?}");
    Ok(())
}

fn flatten(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
