//! The entries of `metadata.managedFields`: reading, ordering, capping and writing them.

use std::borrow::Cow;
use std::sync::Arc;

use coracle_model::json::Json;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{set, step};

/// Beyond this many updaters, the oldest are merged.
const MAX_UPDATERS: usize = 10;
const MERGED_MANAGER: &str = "ancient-changes";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(super) enum Operation {
    Apply,
    Update,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry<'a> {
    #[serde(borrow, default)]
    pub manager: Cow<'a, str>,
    pub operation: Operation,
    #[serde(borrow)]
    pub api_version: Cow<'a, str>,
    /// Empty where it has none.
    #[serde(borrow, default)]
    pub time: Cow<'a, str>,
    #[serde(borrow, rename = "fieldsV1", deserialize_with = "verbatim")]
    pub fields: Cow<'a, str>,
    #[serde(borrow, default)]
    pub subresource: Cow<'a, str>,
}

fn verbatim<'de, D: Deserializer<'de>>(input: D) -> Result<Cow<'de, str>, D::Error> {
    <&RawValue>::deserialize(input).map(|raw| raw.get().into())
}

impl Entry<'_> {
    /// An applier is the same in every version, while an updater has an entry for each.
    pub fn is_same_manager(&self, other: &Entry) -> bool {
        (&self.manager, self.operation, &self.subresource) == (&other.manager, other.operation, &other.subresource)
            && (self.operation == Operation::Apply || self.api_version == other.api_version)
    }

    fn write(&self, out: &mut String) {
        let operation = if self.operation == Operation::Apply { "Apply" } else { "Update" };
        let texts = [
            (r#""manager":"#, &*self.manager),
            (r#""operation":"#, operation),
            (r#""apiVersion":"#, &self.api_version),
            (r#""time":"#, &self.time),
        ];
        out.push('{');
        for (label, text) in texts.into_iter().filter(|(_, text)| !text.is_empty()) {
            out.push_str(label);
            step::write_string(text, out);
            out.push(',');
        }
        out.extend([r#""fieldsType":"FieldsV1","fieldsV1":"#, &self.fields]);
        if !self.subresource.is_empty() {
            out.push_str(r#","subresource":"#);
            step::write_string(&self.subresource, out);
        }
        out.push('}');
    }
}

/// Reads what [`encode`] wrote.
pub(super) fn decode(stored: Option<&[u8]>) -> Vec<Entry<'_>> {
    stored.and_then(|bytes| serde_json::from_str(str::from_utf8(bytes).ok()?).ok()).unwrap_or_default()
}

/// The entries that a client sent. `None` if any is malformed.
pub(super) fn from_tree(entries: &Value) -> Option<Vec<Entry<'static>>> {
    let mut read: Vec<Entry> = Vec::new();
    for entry in entries.items() {
        let text = |member: &str| Cow::Owned(entry[member].text().to_owned());
        if entry["fieldsType"] != "FieldsV1" || entry["apiVersion"].is_zero() {
            return None;
        }
        read.push(Entry {
            manager: text("manager"),
            operation: Operation::deserialize(&entry["operation"]).ok()?,
            api_version: text("apiVersion"),
            time: text("time"),
            fields: set::from_tree(&entry["fieldsV1"])?.into(),
            subresource: text("subresource"),
        });
    }
    // Of a manager's repeated entries, the last counts.
    let mut seen = FxHashSet::default();
    read.reverse();
    read.retain(|entry| {
        let version = (entry.operation == Operation::Update).then(|| entry.api_version.clone());
        seen.insert((entry.manager.clone(), entry.subresource.clone(), version))
    });
    Some(read)
}

/// Drops the entries that own nothing, and puts the rest in upstream's order.
pub(super) fn arrange(entries: &mut Vec<Entry>) {
    entries.retain(|entry| entry.fields != set::EMPTY);
    entries.sort_by(|left, right| rank(left).cmp(&rank(right)));
}

/// `None` if nobody owns anything.
pub(super) fn encode(mut entries: Vec<Entry>) -> Option<Arc<[u8]>> {
    arrange(&mut entries);
    let mut out = String::with_capacity(entries.iter().map(|entry| entry.fields.len() + 256).sum());
    for entry in &entries {
        out.push(if out.is_empty() { '[' } else { ',' });
        entry.write(&mut out);
    }
    (!entries.is_empty()).then(|| {
        out.push(']');
        out.as_bytes().into()
    })
}

fn rank<'a>(entry: &'a Entry) -> (Operation, &'a str, &'a str, &'a str, &'a str) {
    (entry.operation, &entry.time, &entry.manager, &entry.api_version, &entry.subresource)
}

/// Merges the oldest updaters of each version into one entry, until few enough are left.
pub(super) fn cap(entries: &mut Vec<Entry>) {
    arrange(entries);
    let updaters = entries.iter().filter(|entry| entry.operation == Operation::Update).count();
    let Some(mut excess @ 1..) = updaters.checked_sub(MAX_UPDATERS) else { return };

    // For each version, where its merged entry is or will be.
    let mut buckets = FxHashMap::default();
    let is_merged = |entry: &Entry| entry.manager == MERGED_MANAGER && entry.subresource.is_empty();
    let first_updater = entries.len() - updaters;
    for (at, entry) in entries.iter().enumerate().skip(first_updater).filter(|(_, entry)| is_merged(entry)) {
        buckets.insert(entry.api_version.clone(), at);
    }
    for at in first_updater..entries.len() {
        let bucket = *buckets.entry(entries[at].api_version.clone()).or_insert(at);
        let Ok([bucket, oldest]) = entries.get_disjoint_mut([bucket, at]) else { continue };
        bucket.fields = set::union(&bucket.fields, &std::mem::replace(&mut oldest.fields, set::EMPTY.into())).into();
        (bucket.manager, bucket.subresource, bucket.time) = (MERGED_MANAGER.into(), "".into(), oldest.time.clone());
        excess -= 1;
        if excess == 0 {
            return;
        }
    }
}

/// Whether two stored lists differ in nothing but their times, and the order that follows from those.
pub(super) fn same_but_for_times(left: Option<&[u8]>, right: Option<&[u8]>) -> bool {
    let timeless =
        |stored| encode(decode(stored).into_iter().map(|entry| Entry { time: "".into(), ..entry }).collect());
    left == right || timeless(left) == timeless(right)
}
