//! The rules of a list of standard conditions.

use std::collections::BTreeSet;

use coracle_model::json::Json;
use coracle_model::names;

use super::Field;

const MAX_REASON_BYTES: usize = 1024;
const MAX_MESSAGE_BYTES: usize = 32 * 1024;

pub fn validate(conditions: Field) {
    let mut seen = BTreeSet::new();
    for condition in conditions.each() {
        let name = condition.get("type");
        if !seen.insert(name.text()) {
            name.duplicate();
        }
        name.must_pass(names::qualified_name);
        condition.get("status").must_be_one_of(&["False", "True", "Unknown"]);
        condition.must_not_have_negative(&["observedGeneration"]);
        condition.must_have(&["lastTransitionTime", "reason"]);
        let reason = condition.get("reason");
        if !reason.is_zero() && !is_reason(reason.text()) {
            reason.invalid("a condition reason must start with alphabetic character, optionally followed by a string of alphanumeric characters or '_,:', and must end with an alphanumeric character or '_' (e.g. 'my_name',  or 'MY_NAME',  or 'MyName',  or 'ReasonA,ReasonB',  or 'ReasonA:ReasonB', regex used for validation is '[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?')");
        }
        for (text, max_bytes) in [(reason, MAX_REASON_BYTES), (condition.get("message"), MAX_MESSAGE_BYTES)] {
            if text.text().len() > max_bytes {
                text.too_long(max_bytes);
            }
        }
    }
}

fn is_reason(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && !text.ends_with([',', ':'])
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_,:".contains(&byte))
}
