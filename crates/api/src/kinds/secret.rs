//! Secret: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules};

pub fn kind() -> Kind {
    Kind::namespaced("v1", "Secret", Resource::SECRETS, Secret)
}

struct Secret;

impl Rules for Secret {}
