//! Event: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ev".into()],
        creates_on_update: true,
        ..Kind::namespaced("v1", "Event", Resource::EVENTS, Event)
    }
}

struct Event;

impl Rules for Event {}
