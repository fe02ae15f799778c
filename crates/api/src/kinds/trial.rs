//! Runs one kind's rules in the write path's order, for their tests.

use coracle_model::json::Json;
use coracle_model::schema;
use coracle_model::time::Timestamp;
use serde_json::Value;

use crate::kind::{Kind, Subresource};
use crate::validation::{Field, Findings};

pub struct Trial {
    kind: Kind,
    /// As it would be stored.
    pub object: Value,
    /// Each as `path Fault`.
    pub blamed: Vec<String>,
}

impl Trial {
    pub fn create(kind: Kind, object: Value) -> Self {
        let mut object = decoded(&kind, object);
        kind.rules.prepare_create(&mut object, Timestamp::UNIX_EPOCH);
        let blamed = blames(&object, |object| kind.rules.validate(object));
        Self { kind, object, blamed }
    }

    pub fn update(self, edit: impl FnOnce(&mut Value)) -> Self {
        let (mut object, Self { kind, object: old, .. }) = (self.edited(edit), self);
        kind.rules.prepare_update(&mut object, &old);
        let blamed = blames(&object, |object| kind.rules.validate_update(object, &old));
        Self { kind, object, blamed }
    }

    pub fn update_part(self, part: Subresource, edit: impl FnOnce(&mut Value)) -> Self {
        let (mut object, Self { kind, object: old, .. }) = (self.edited(edit), self);
        kind.rules.prepare_part_update(part, &mut object, &old);
        let blamed = blames(&object, |object| kind.rules.validate_part_update(part, object, &old));
        Self { kind, object, blamed }
    }

    pub fn update_status(self, status: Value) -> Self {
        let (mut object, Self { kind, object: old, .. }) = (self.edited(|object| object.set("status", status)), self);
        kind.rules.prepare_status_update(&mut object, &old);
        let blamed = blames(&object, |object| kind.rules.validate_status_update(object, &old));
        Self { kind, object, blamed }
    }

    pub fn warnings(&self) -> Vec<String> {
        self.kind.rules.warnings(&self.object, None)
    }

    /// The cell in the column of that name.
    pub fn cell(&self, name: &str) -> Value {
        let (columns, cells) = (self.kind.rules.columns(), self.kind.rules.cells(&self.object, Timestamp::UNIX_EPOCH));
        assert_eq!(columns.len(), cells.len());
        cells[columns.iter().position(|column| column.name == name).unwrap()].clone()
    }

    fn edited(&self, edit: impl FnOnce(&mut Value)) -> Value {
        let mut object = self.object.clone();
        edit(&mut object);
        decoded(&self.kind, object)
    }
}

fn decoded(kind: &Kind, mut object: Value) -> Value {
    let message = schema::message_for(&kind.api_version, &kind.name).unwrap();
    assert_eq!(schema::conform(message, &mut object).unwrap(), [""; 0], "unknown fields");
    kind.rules.set_defaults(&mut object);
    let mut conformed = object.clone();
    schema::conform(message, &mut conformed).unwrap();
    assert_eq!(object, conformed, "defaults must leave what the schema would");
    object
}

fn blames(object: &Value, rules: impl FnOnce(Field)) -> Vec<String> {
    let mut blamed: Vec<_> =
        Findings::of(object, rules).iter().map(|error| format!("{} {:?}", error.field, error.fault)).collect();
    blamed.dedup();
    blamed
}
