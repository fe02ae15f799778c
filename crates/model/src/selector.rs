//! Choosing objects by their labels or fields.

mod fields;
mod syntax;

use std::collections::BTreeMap;
use std::fmt;

pub use fields::{FieldRequirement, FieldSelector};
use serde::Deserialize;

use crate::{Labels, Text};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SelectorError(String);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub enum Operator {
    #[serde(skip)]
    Equals,
    #[serde(skip)]
    NotEquals,
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// Matches nothing.
    #[default]
    #[serde(other)]
    Unknown,
}

/// One of `matchExpressions`, in a label selector or a node selector.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(default)]
pub struct Requirement {
    pub key: Text,
    pub operator: Operator,
    pub values: Vec<Text>,
}

impl Requirement {
    pub fn equals(key: impl Into<Text>, value: impl Into<Text>) -> Self {
        Self { key: key.into(), operator: Operator::Equals, values: vec![value.into()] }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key).map(Text::as_str))
    }

    /// Whether the requirement holds where its key has this value.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let order = || Some(value?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match self.operator {
            Operator::Equals | Operator::In => listed(),
            Operator::NotEquals | Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
            Operator::Unknown => false,
        }
    }
}

/// All of its requirements must hold, so the empty selector matches everything. Where an absent selector matches
/// nothing, hold an `Option` of it. It deserialises from a `LabelSelector` and parses from a query's text.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(from = "LabelSelector")]
pub struct Selector(Vec<Requirement>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LabelSelector {
    match_labels: BTreeMap<Text, Text>,
    match_expressions: Vec<Requirement>,
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }
}

impl FromIterator<Requirement> for Selector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        let mut requirements: Vec<_> = requirements.into_iter().collect();
        requirements.iter_mut().for_each(|requirement| requirement.values.sort());
        requirements.sort_by(|a, b| a.key.cmp(&b.key));
        Self(requirements)
    }
}

impl From<LabelSelector> for Selector {
    fn from(selector: LabelSelector) -> Self {
        let labels = selector.match_labels.into_iter().map(|(key, value)| Requirement::equals(key, value));
        labels.chain(selector.match_expressions).collect()
    }
}

impl From<&Labels> for Selector {
    fn from(labels: &Labels) -> Self {
        labels.iter().map(|(key, value)| Requirement::equals(key.clone(), value.clone())).collect()
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match self.operator {
            Operator::Equals => write!(f, "{key}={values}"),
            Operator::NotEquals => write!(f, "{key}!={values}"),
            Operator::In => write!(f, "{key} in ({values})"),
            Operator::NotIn => write!(f, "{key} notin ({values})"),
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            Operator::Gt => write!(f, "{key}>{values}"),
            Operator::Lt => write!(f, "{key}<{values}"),
            Operator::Unknown => f.write_str("<error>"),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Requirement::to_string).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_structured_selector_prints_as_a_query() {
        let expression = json!({"key": "app", "operator": "NotIn", "values": ["web", "db"]});
        let selector = Selector::deserialize(json!({"matchLabels": {"tier": "a"}, "matchExpressions": [expression]}));
        assert_eq!(selector.unwrap().to_string(), "app notin (db,web),tier=a");
    }

    #[test]
    fn operators_treat_absent_labels_as_upstream_does() {
        let labels = Labels::from_iter([("app", "web"), ("rank", "3")]);
        for (query, expected) in [
            ("", true),
            ("app==web,rank>2", true),
            ("rank<3", false),
            ("tier!=a", true),
            ("tier notin (a)", true),
            ("tier in (a,)", false),
            ("!tier,app", true),
        ] {
            assert_eq!(query.parse::<Selector>().unwrap().matches(&labels), expected, "{query}");
        }
    }
}
