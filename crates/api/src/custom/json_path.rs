//! The JSONPath of kubectl and of printer columns, whose names and escapes are not those of RFC 9535.

use std::cmp::Ordering;

use coracle_model::json::Json;
use serde_json::Value;

/// Bounds the work of a path that descends many times.
const MAX_MATCHES: usize = 10_000;

pub struct JsonPath(Vec<Step>);

enum Step {
    Member(String),
    Children,
    Descendants,
    Index(i64),
    Slice(Option<i64>, Option<i64>),
    Union(Vec<Step>),
    /// The items that have something at the path, which compares in one of these ways with the value if one is given.
    Filter(JsonPath, Option<(&'static [Ordering], Value)>),
}

const COMPARISONS: [(&str, &[Ordering]); 6] = [
    ("==", &[Ordering::Equal]),
    ("!=", &[Ordering::Less, Ordering::Greater]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("<", &[Ordering::Less]),
    (">", &[Ordering::Greater]),
];

impl JsonPath {
    pub fn parse(text: &str) -> Option<Self> {
        let (mut steps, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            if let Some(filter) = rest.strip_prefix("[?(") {
                let (condition, after) = filter.split_once(")]")?;
                steps.push(Step::filter(condition)?);
                rest = after;
            } else if let Some(subscripts) = rest.strip_prefix('[') {
                let (subscripts, after) = subscripts.split_once(']')?;
                steps.push(Step::Union(subscripts.split(',').map(Step::subscript).collect::<Option<_>>()?));
                rest = after;
            } else if rest.starts_with("..") {
                steps.push(Step::Descendants);
                rest = &rest[1..];
            } else {
                let name = rest.strip_prefix('.')?;
                let mut escaped = false;
                let is_end = |sign| !std::mem::replace(&mut escaped, sign == '\\') && matches!(sign, '.' | '[' | ' ');
                let (name, after) = name.split_at(name.find(is_end).unwrap_or(name.len()));
                match name {
                    "" => {}
                    "*" => steps.push(Step::Children),
                    name => steps.push(Step::Member(name.replace('\\', ""))),
                }
                rest = after.trim_start();
            }
        }
        Some(Self(steps))
    }

    pub fn first<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        let take = |values: Vec<&'a Value>, step: &Step| {
            values.into_iter().flat_map(|value| step.take(value)).take(MAX_MATCHES).collect()
        };
        self.0.iter().fold(vec![root], take).first().copied()
    }
}

impl Step {
    fn subscript(text: &str) -> Option<Self> {
        let text = text.trim();
        let end = |text: &str| if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) };
        Some(match (quoted(text), Vec::from_iter(text.split(':')).as_slice()) {
            (Some(name), _) => Self::Member(name.replace('\\', "")),
            (None, ["*"]) => Self::Slice(None, None),
            (None, [from, to, ..]) => Self::Slice(end(from)?, end(to)?),
            (None, _) => Self::Index(text.parse().ok()?),
        })
    }

    fn filter(condition: &str) -> Option<Self> {
        let (path, comparison) = condition.split_at(condition.find(['=', '!', '<', '>']).unwrap_or(condition.len()));
        let path = JsonPath::parse(path.trim().strip_prefix('@')?)?;
        if comparison.is_empty() {
            return Some(Self::Filter(path, None));
        }
        let (orders, literal) =
            COMPARISONS.iter().find_map(|(sign, orders)| Some((*orders, comparison.strip_prefix(sign)?.trim())))?;
        let literal = quoted(literal).map(Value::from).or_else(|| literal.parse().ok())?;
        Some(Self::Filter(path, Some((orders, literal))))
    }

    fn take<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        let items = value.items();
        let place = |index: i64| usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok();
        let children = || items.iter().chain(value.members().map(|(_, member)| member));
        match self {
            Self::Member(name) => Vec::from_iter(value.get(name)),
            Self::Children => children().collect(),
            Self::Descendants => [value].into_iter().chain(children().flat_map(|child| self.take(child))).collect(),
            Self::Index(index) => Vec::from_iter(place(*index).and_then(|index| items.get(index))),
            Self::Slice(from, to) => {
                let range = from.map_or(Some(0), place).zip(to.map_or(Some(items.len()), place));
                range.and_then(|(from, to)| items.get(from..to)).into_iter().flatten().collect()
            }
            Self::Union(steps) => steps.iter().flat_map(|step| step.take(value)).take(MAX_MATCHES).collect(),
            Self::Filter(path, comparison) => {
                let passes = |found| {
                    comparison.as_ref().is_none_or(|(orders, literal)| {
                        compare(found, literal).is_some_and(|order| orders.contains(&order))
                    })
                };
                items.iter().filter(|item| path.first(item).is_some_and(passes)).collect()
            }
        }
    }
}

fn quoted(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(right)),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_gives_its_first_match() {
        let object =
            json!({"labels": {"a.io/b-c": "x"}, "list": [{"type": "A", "n": 1}, {"type": "B", "n": 2, "on": true}]});
        for (path, expected) in [
            (r".labels.a\.io/b-c", json!("x")),
            (r".labels['a\.io/b-c']", json!("x")),
            (".labels.*", json!("x")),
            (".list[*].n", json!(1)),
            (".list[-1].n", json!(2)),
            (".list[1:].type", json!("B")),
            (r#".list[?(@.type=="B")].n"#, json!(2)),
            (".list[?(@.type != 'A')].n", json!(2)),
            (".list[?(@.n>1)].type", json!("B")),
            (".list[?(@.on)].type", json!("B")),
            ("..on", json!(true)),
            (".list[2]", Value::Null),
        ] {
            assert_eq!(JsonPath::parse(path).unwrap().first(&object).unwrap_or(&Value::Null), &expected, "{path}");
        }
        assert!(JsonPath::parse(".list[").is_none());
    }
}
