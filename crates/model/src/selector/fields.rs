//! Parses the text of a `fieldSelector` query.

use std::str::FromStr;

use super::SelectorError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldRequirement {
    pub field: String,
    pub value: String,
    /// False for `!=`.
    pub equal: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSelector(pub Vec<FieldRequirement>);

impl FieldSelector {
    /// The value that `field` must have, if the selector allows only one.
    pub fn exact(&self, field: &str) -> Option<&str> {
        self.0.iter().find(|term| term.equal && term.field == field).map(|term| term.value.as_str())
    }
}

impl FromStr for FieldSelector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let mut escaped = false;
        let ends_term = |sign| {
            let ends = sign == ',' && !escaped;
            escaped = sign == '\\' && !escaped;
            ends
        };
        let read = |term| {
            requirement(term)
                .ok_or_else(|| SelectorError(format!("invalid selector: '{text}'; can't understand '{term}'")))
        };
        text.split(ends_term).filter(|term| !term.is_empty()).map(read).collect::<Result<_, _>>().map(Self)
    }
}

fn requirement(term: &str) -> Option<FieldRequirement> {
    let (field, value) = term.split_once('=')?;
    let (field, value, equal) = match field.strip_suffix('!') {
        Some(field) => (field, value, false),
        None => (field, value.strip_prefix('=').unwrap_or(value), true),
    };
    let mut signs = value.chars();
    let mut value = String::new();
    while let Some(sign) = signs.next() {
        value.push(match sign {
            '\\' => signs.next().filter(|&escaped| r"\,=".contains(escaped))?,
            '=' => return None,
            plain => plain,
        });
    }
    Some(FieldRequirement { field: field.to_owned(), value, equal })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_may_be_empty_or_escaped() {
        let selector: FieldSelector = r"spec.nodeName=,a==b\,c,status.phase!=Failed".parse().unwrap();
        assert_eq!(selector.exact("spec.nodeName"), Some(""));
        assert_eq!(selector.exact("a"), Some("b,c"));
        assert_eq!(selector.exact("status.phase"), None);
        assert!("phase".parse::<FieldSelector>().is_err());
    }
}
