//! Reads YAML as kubectl does.

use serde_json::Value;
pub use serde_saphyr::Error;
use serde_saphyr::{DuplicateKeyPolicy, Options};

/// Nesting stays below what `serde_json` reads back. Aliases keep the parser's own guard against blow-up.
pub fn options() -> Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_documents: 1_000_000,
            max_nodes: 100_000_000,
            max_events: 200_000_000,
            max_total_scalar_bytes: 1 << 31,
            max_depth: 100,
        },
    }
}

/// Reads one document.
pub fn parse(text: &[u8]) -> Result<Value, Error> {
    serde_saphyr::from_slice_with_options(text, options())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_read_as_in_kubectl() {
        let text = b"base: &base {mode: 0644, enabled: yes, text: '1'}\ncopy: {<<: *base}";
        assert_eq!(parse(text).unwrap()["copy"], json!({"mode": 420, "enabled": true, "text": "1"}));
    }

    #[test]
    fn deep_nesting_is_refused() {
        assert!(parse("[".repeat(100_000).as_bytes()).is_err());
    }
}
