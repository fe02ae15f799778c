//! Parses the text of a `labelSelector` query.

use std::str::FromStr;

use super::{Operator, Requirement, Selector, SelectorError};
use crate::{Text, names};

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let ends_requirement = |sign| {
            in_set = (in_set || sign == '(') && sign != ')';
            sign == ',' && !in_set
        };
        text.split(ends_requirement)
            .map(|part| requirement(part.trim()))
            .collect::<Result<_, _>>()
            .map_err(|problem| SelectorError(format!("unable to parse requirement: {problem}")))
    }
}

fn requirement(text: &str) -> Result<Requirement, String> {
    let (key, operator, values) = match text.strip_prefix('!') {
        Some(key) => (key.trim(), Operator::DoesNotExist, Vec::new()),
        None => {
            let key_end = text.find(|sign: char| sign.is_whitespace() || "=!<>()".contains(sign));
            let (key, test) = text.split_at(key_end.unwrap_or(text.len()));
            let (operator, values) = comparison(test.trim())?;
            (key, operator, values)
        }
    };
    if let Some(problem) = names::qualified_name(key).first() {
        return Err(format!("key: Invalid value: {key:?}: {problem}"));
    }
    for value in &values {
        if let Some(problem) = names::label_value(value).first() {
            return Err(format!("values[0][{key}]: Invalid value: {value:?}: {problem}"));
        }
        if matches!(operator, Operator::Gt | Operator::Lt) && value.parse::<i64>().is_err() {
            return Err(format!(
                "values[0]: Invalid value: {value:?}: for 'Gt', 'Lt' operators, the value must be an integer"
            ));
        }
    }
    Ok(Requirement { key: key.into(), operator, values })
}

fn comparison(test: &str) -> Result<(Operator, Vec<Text>), String> {
    use Operator::{Equals, Exists, Gt, In, Lt, NotEquals, NotIn};
    let signs = [("==", Equals), ("=", Equals), ("!=", NotEquals), (">", Gt), ("<", Lt), ("in", In), ("notin", NotIn)];
    match signs.iter().find_map(|&(sign, operator)| Some((operator, test.strip_prefix(sign)?.trim()))) {
        None if test.is_empty() => Ok((Exists, Vec::new())),
        None => Err(format!("found '{test}', expected: in, notin, =, ==, !=, gt, lt")),
        Some((operator @ (In | NotIn), set)) => {
            let values = set.strip_prefix('(').and_then(|set| set.strip_suffix(')'));
            let values = values.ok_or_else(|| format!("found '{set}', expected: values between '(' and ')'"))?;
            Ok((operator, values.split(',').map(|value| value.trim().into()).collect()))
        }
        Some((operator, value)) => Ok((operator, vec![value.into()])),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::world::Chance;

    #[test]
    fn broken_queries_are_refused() {
        for query in ["a,", "a=b=c", "a in b", "a in (b", "!a=b", "a b", "a>b", "=b", "a=(b)"] {
            assert!(query.parse::<Selector>().is_err(), "{query}");
        }
    }

    #[test]
    fn whatever_parses_survives_printing() {
        let mut chance = Chance::seeded(1);
        let pieces = ["a", "b/c", "1", " ", ",", "=", "!", "(", ")", " in (", " notin (", ">", "é"];
        let mut parsed = 0;
        for _ in 0..5000 {
            let query: String = (0..chance.below(7)).map(|_| pieces[chance.below(pieces.len())]).collect();
            if let Ok(selector) = query.parse::<Selector>() {
                assert_eq!(selector.to_string().parse(), Ok(selector), "{query}");
                parsed += 1;
            }
        }
        assert!(parsed > 500);
    }
}
