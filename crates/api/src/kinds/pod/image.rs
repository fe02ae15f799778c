//! As much of image references as the default pull policy needs.

use std::sync::LazyLock;

use regex::Regex;

const MAX_NAME_LENGTH: usize = 255;

static UNTAGGED_NAME: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let label = "[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?";
    let step = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
    Regex::new(&format!(r"^(?:(?:{label}(?:\.{label})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?/)?{step}(?:/{step})*$")).ok()
});

/// Whether a well-formed reference has the tag `latest`, or neither a tag nor a digest.
pub fn is_latest(reference: &str) -> bool {
    let (tagged, digest) = reference.split_once('@').map_or((reference, None), |(name, digest)| (name, Some(digest)));
    let name = match tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
        Some((name, "latest")) => name,
        None if digest.is_none() && !is_hex(tagged, 64) => tagged,
        _ => return false,
    };
    digest.is_none_or(is_digest)
        && name.len() <= MAX_NAME_LENGTH
        && UNTAGGED_NAME.as_ref().is_some_and(|pattern| pattern.is_match(name))
}

fn is_digest(text: &str) -> bool {
    [("sha256:", 64), ("sha384:", 96), ("sha512:", 128)]
        .iter()
        .any(|&(algorithm, length)| text.strip_prefix(algorithm).is_some_and(|sum| is_hex(sum, length)))
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_unpinned_reference_is_latest() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for latest in ["nginx", "nginx:latest", "localhost:5000/a/b", &format!("nginx:latest@{digest}")] {
            assert!(is_latest(latest), "{latest}");
        }
        for other in ["", "nginx:1", "Nginx", "not valid", "nginx:latest@x", &format!("nginx@{digest}")] {
            assert!(!is_latest(other), "{other}");
        }
    }
}
