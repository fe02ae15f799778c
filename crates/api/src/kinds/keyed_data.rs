//! What ConfigMaps and Secrets share: keys that become file names, a size limit, and `immutable`.

use coracle_model::json::Json;
use coracle_model::names::Problems;
use serde_json::Value;

use crate::validation::Field;

pub const MAX_BYTES: usize = 1024 * 1024;

pub fn key_problems(key: &str) -> Problems {
    let mut problems = Problems::new();
    if key.len() > 253 {
        problems.push("must be no more than 253 characters".to_owned());
    }
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
        problems.push("a valid config key must consist of alphanumeric characters, '-', '_' or '.' (e.g. 'key.name',  or 'KEY_NAME',  or 'key-name', regex used for validation is '[-._a-zA-Z0-9]+')".to_owned());
    }
    if key == "." || key == ".." {
        problems.push(format!("must not be '{key}'"));
    } else if key.starts_with("..") {
        problems.push("must not start with '..'".to_owned());
    }
    problems
}

pub fn validate_keys(data: Field) {
    data.entries().for_each(|(key, entry)| entry.text_must_pass(key, key_problems));
}

/// How many bytes the base64 values of a map stand for.
pub fn decoded_size(data: &Value) -> usize {
    data.members().map(|(_, encoded)| encoded.text().trim_end_matches('=').len() * 3 / 4).sum()
}

pub fn validate_immutable(object: Field, old: &Value, maps: &[&'static str]) {
    if old["immutable"].is_true() {
        for &member in ["immutable"].iter().chain(maps).filter(|&&member| object[member] != old[member]) {
            object.get(member).forbidden("field is immutable when `immutable` is set");
        }
    }
}
