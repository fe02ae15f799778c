//! Pod templates, in a form that is cheap to keep and to compare.

use coracle_model::Labels;
use coracle_model::json::Json;
use serde::Deserialize;
use serde_json::Value;

/// Tells the pods of one of a Deployment's ReplicaSets from those of the others.
pub const HASH_LABEL: &str = "pod-template-hash";

#[derive(Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub struct Template {
    pub labels: Labels,
    /// With sorted keys, and without [`HASH_LABEL`].
    json: Box<str>,
}

impl From<Value> for Template {
    fn from(mut template: Value) -> Self {
        let labels = Labels::deserialize(&template["metadata"]["labels"]).unwrap_or_default();
        template.at("metadata").at("labels").remove(HASH_LABEL);
        if template["metadata"]["labels"].is_zero() {
            template.at("metadata").remove("labels");
        }
        // A ControllerRevision holds its template as a patch.
        template.remove("$patch");
        Self { labels, json: template.to_string().into() }
    }
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

impl Template {
    /// A short name for the template, the same in every build. Each collision gives another.
    pub fn hash(&self, collisions: Option<i32>) -> String {
        const DIGITS: &[u8; 10] = b"456789bcdf";
        let bytes = self.json.bytes().chain(collisions.into_iter().flat_map(i32::to_le_bytes));
        let fnv = bytes.fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x100_0193));
        fnv.to_string().bytes().map(|digit| char::from(DIGITS[usize::from(digit - b'0')])).collect()
    }
}

/// The name of the object that holds one revision of its owner's template.
pub fn revision_name(owner: &str, hash: &str) -> String {
    const MAX_NAME: usize = 253;
    let stem = &owner[..owner.floor_char_boundary(MAX_NAME - 1 - hash.len())];
    format!("{}-{hash}", stem.trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_hash_label_does_not_tell_templates_apart() {
        let plain = Template::from(json!({"metadata": {}, "spec": {"hostname": "a"}}));
        let hashed = Template::from(json!({"metadata": {"labels": {HASH_LABEL: "x"}}, "spec": {"hostname": "a"}}));
        assert_eq!(plain, hashed);
        assert_eq!(plain.hash(None), hashed.hash(None));
        assert_ne!(plain.hash(None), plain.hash(Some(1)));
    }

    #[test]
    fn the_longest_owner_gives_a_valid_name() {
        let name = revision_name(&format!("{}a", "a.".repeat(126)), "456789bcdf");
        assert_eq!(coracle_model::names::dns_subdomain(&name), [""; 0]);
    }
}
