//! An object's annotations, which its parsed header leaves out.

use std::collections::BTreeMap;
use std::str::FromStr;

use coracle_model::{Object, Text};
use serde::Deserialize;

/// Deserialises from an object's `metadata`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Annotated {
    pub annotations: BTreeMap<Text, Text>,
}

impl Annotated {
    pub fn of(object: &Object) -> Self {
        #[derive(Default, Deserialize)]
        struct Whole {
            metadata: Annotated,
        }
        object.parse::<Whole>().metadata
    }

    /// `None` where the annotation is absent or is no number.
    pub fn number<N: FromStr>(&self, key: &str) -> Option<N> {
        self.annotations.get(key)?.parse().ok()
    }
}
