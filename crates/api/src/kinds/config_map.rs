//! ConfigMap: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules};

pub fn kind() -> Kind {
    Kind { short_names: vec!["cm".into()], ..Kind::namespaced("v1", "ConfigMap", Resource::CONFIG_MAPS, ConfigMap) }
}

struct ConfigMap;

impl Rules for ConfigMap {}
