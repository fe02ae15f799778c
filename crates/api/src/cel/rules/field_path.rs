//! A rule's `fieldPath`, such as `.limits['example.com/gpu']`: which field its failure is blamed on.

use coracle_model::json::Json;
use serde_json::Value;

use crate::validation::Field;

pub enum Step {
    Property(String),
    Key(String),
}

impl Step {
    pub fn follow<'a>(&self, field: Field<'a>) -> Field<'a> {
        match self {
            Self::Property(name) => field.member(name),
            Self::Key(key) => field.key(key),
        }
    }
}

/// `None` unless `path` leads to something that `schema` has.
pub fn parse(mut path: &str, mut schema: &Value) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !path.is_empty() {
        let name;
        (name, path) = match path.strip_prefix('.') {
            Some(rest) => Some(rest.split_at(rest.find(['.', '[', ']']).unwrap_or(rest.len())))
                .filter(|(name, _)| !name.is_empty())?,
            None => path.strip_prefix("['")?.split_once("']")?,
        };
        let name = name.replace(r"\'", "'");
        if schema["properties"].is_zero() {
            schema = schema.get("additionalProperties")?;
            steps.push(Step::Key(name));
        } else {
            schema = schema["properties"].get(&name)?;
            steps.push(Step::Property(name));
        }
    }
    Some(steps)
}
