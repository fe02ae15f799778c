//! One version of a custom resource, as the write path and the server see it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::definition::{Definition, Version};
use super::schema::Schema;
use super::{embedded, lists, shaping, values};
use crate::kind::{Column, Rules};
use crate::subresources::scale::ScalePaths;
use crate::validation::{Field, Findings, metadata};

#[derive(Clone)]
pub struct Custom {
    pub(crate) definition: Arc<Definition>,
    pub(super) version: Arc<Version>,
}

impl Custom {
    pub fn singular(&self) -> &str {
        &self.definition.names.singular
    }

    pub fn list_kind(&self) -> &str {
        &self.definition.names.list_kind
    }

    /// The warning that every request gets, for a deprecated version.
    pub fn deprecation(&self) -> Option<&str> {
        self.version.deprecation.as_deref()
    }

    /// Whether its definition has been deleted, and waits for its objects to go.
    pub fn is_terminating(&self) -> bool {
        self.definition.terminating.load(Ordering::Relaxed)
    }

    /// The `openAPIV3Schema`, as it was written.
    pub fn schema_source(&self) -> Value {
        self.version.schema_source()
    }

    pub(crate) fn schema(&self) -> &Schema {
        self.version.schema()
    }

    pub(crate) fn scale_paths(&self) -> Option<&ScalePaths> {
        self.version.scale.as_ref()
    }

    fn validate_whole(&self, object: Field, old: Option<&Value>) {
        let kind = &self.definition.names.kind;
        if object["kind"] != kind.as_str() {
            return object.get("kind").invalid(format_args!("must be {kind}"));
        }
        values::validate(self.schema(), object, old);
        if let Some(paths) = self.scale_paths() {
            paths.validate_spec(object);
            paths.validate_status(object);
        }
        embedded::validate_below(self.schema(), object);
        self.validate_lists(object, old);
        self.version.rules().into_iter().for_each(|rules| rules.validate(object, old));
    }

    /// An object that had repeated items before may have them still.
    fn validate_lists(&self, object: Field, old: Option<&Value>) {
        let errors = object.trial(|| lists::validate(self.schema(), object));
        let was_valid = |old| Findings::of(old, |old| lists::validate(self.schema(), old)).is_empty();
        if !errors.is_empty() && old.is_none_or(was_valid) {
            object.adopt(errors);
        }
    }
}

impl Rules for Custom {
    fn set_defaults(&self, object: &mut Value) {
        shaping::set_defaults(self.schema(), object);
    }

    fn prepare_status_update(&self, object: &mut Value, old: &Value) {
        metadata::restore(object, old);
    }

    fn starts_new_generation(&self, object: &Value, old: &Value) -> bool {
        let is_content = |(name, _): &(&String, &Value)| *name != "metadata";
        object.members().filter(is_content).ne(old.members().filter(is_content))
    }

    fn allows_bare_finalizers(&self) -> bool {
        true
    }

    fn validate(&self, object: Field) {
        self.validate_whole(object, None);
    }

    fn validate_update(&self, object: Field, old: &Value) {
        self.validate_whole(object, Some(old));
    }

    fn validate_status_update(&self, object: Field, old: &Value) {
        if let Some((schema, status)) = self.schema().properties.get("status").zip(object.optional("status")) {
            values::validate(schema, status, old.get("status"));
        }
        self.scale_paths().into_iter().for_each(|paths| paths.validate_status(object));
        self.validate_lists(object, Some(old));
        self.version.rules().into_iter().for_each(|rules| rules.validate(object, Some(old)));
    }

    fn warnings(&self, object: &Value, old: Option<&Value>) -> Vec<String> {
        let known = old.map_or(&[][..], |old| old["metadata"]["finalizers"].items());
        let added = object["metadata"]["finalizers"].items().iter().filter(|name| !known.contains(name));
        let bare = added.filter(|name| !metadata::finalizer_domain(name.text()).is_empty());
        let warn = |name: &Value| {
            let path = if name.text().contains('.') { " including a path (/)" } else { "" };
            format!(
                "metadata.finalizers: {name}: prefer a domain-qualified finalizer name{path} to avoid accidental conflicts with other finalizer writers"
            )
        };
        bare.map(warn).collect()
    }

    fn is_selectable(&self, path: &str) -> bool {
        self.version.selectable_fields.iter().any(|field| field == path)
    }

    fn columns(&self) -> Vec<Column> {
        [Column::NAME].into_iter().chain(self.version.columns.iter().map(|column| column.heading.clone())).collect()
    }

    fn cells(&self, object: &Value, now: Timestamp) -> Vec<Value> {
        let cells = self.version.columns.iter().map(|column| column.cell(object, now));
        [object["metadata"]["name"].clone()].into_iter().chain(cells).collect()
    }
}
