//! Lets kubectl move between client-side apply, which keeps its manifest in an annotation, and server-side apply.

use coracle_model::json::Json;
use serde_json::Value;

use super::change::Change;
use super::layout::Layout;
use super::scope::Scope;
use super::{manifest, set, step};

/// The only manager that this concerns.
pub(super) const MANAGER: &str = "kubectl";
const ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// The fields that still have the value that kubectl last applied, and which it may so take without a conflict.
pub(super) fn unchanged_fields(layout: &dyn Layout, live: &Value) -> Option<String> {
    let last: Value = serde_json::from_str(live["metadata"]["annotations"][ANNOTATION].as_str()?).ok()?;
    (last["apiVersion"] == live["apiVersion"] && manifest::faults(layout, &last).is_empty()).then(|| {
        let since = Change::between(layout, Scope::WHOLE, &last, live);
        set::difference(&manifest::fields(layout, Scope::WHOLE, &last), &since.touched)
    })
}

/// Puts `manifest` in the annotation, if `object` has one.
pub(super) fn refresh(object: &mut Value, manifest: &Value) {
    if object["metadata"]["annotations"][ANNOTATION].is_zero() {
        return;
    }
    let mut manifest = manifest.clone();
    if let Some(annotations) = manifest.pointer_mut("/metadata/annotations") {
        annotations.remove(ANNOTATION);
    }
    let mut text = String::new();
    step::write_json(&manifest, &mut text);
    let annotations = object.at("metadata").at("annotations");
    annotations.set(ANNOTATION, text + "\n");
    if annotations.members().map(|(name, value)| name.len() + value.text().len()).sum::<usize>() > MAX_ANNOTATION_BYTES
    {
        annotations.remove(ANNOTATION);
    }
}
