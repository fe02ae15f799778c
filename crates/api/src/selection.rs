//! The objects of a kind that a list, a watch or a deletion is about.

use std::sync::Arc;

use coracle_model::Object;
use coracle_model::selector::{FieldRequirement, FieldSelector, Selector};

use crate::kind::Kind;
use crate::{ApiError, Result};

#[derive(Clone)]
pub struct Selection {
    kind: Arc<Kind>,
    labels: Selector,
    fields: FieldSelector,
}

impl Selection {
    /// From the text of the queries `labelSelector` and `fieldSelector`.
    pub fn parse(kind: &Arc<Kind>, labels: &str, fields: &str) -> Result<Self> {
        let labels = labels.parse().map_err(ApiError::bad_request)?;
        let fields: FieldSelector = fields.parse().map_err(ApiError::bad_request)?;
        let is_known = |field| match field {
            "metadata.name" => true,
            "metadata.namespace" => kind.namespaced || kind.custom.is_none(),
            field => kind.rules.is_selectable(field),
        };
        match fields.0.iter().find(|term| !is_known(&term.field)) {
            Some(term) => Err(ApiError::bad_request(format_args!("field label not supported: {}", term.field))),
            None => Ok(Self { kind: kind.clone(), labels, fields }),
        }
    }

    /// Narrows it to the object of one name.
    pub fn named(mut self, name: &str) -> Self {
        self.fields.0.push(FieldRequirement { field: "metadata.name".to_owned(), value: name.to_owned(), equal: true });
        self
    }

    /// The part of it that means the same in every version of the kind.
    pub(crate) fn of_metadata(&self) -> Self {
        let mut wider = self.clone();
        wider.fields.0.retain(|term| term.field.starts_with("metadata."));
        wider
    }

    pub fn is_everything(&self) -> bool {
        self.labels.is_empty() && self.fields.0.is_empty()
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.labels.matches(&object.meta.labels)
            && self.fields.0.iter().all(|term| {
                let value = match term.field.as_str() {
                    "metadata.name" => object.name().clone(),
                    "metadata.namespace" => object.namespace().clone(),
                    path => self.kind.rules.field(object, path),
                };
                (value == term.value) == term.equal
            })
    }
}
