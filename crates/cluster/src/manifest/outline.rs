//! The shape of a YAML document, with the line of each part and without its values.

use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

#[derive(Clone)]
pub struct Outline {
    line: u64,
    parts: Parts,
}

/// Members under their keys, or items under their indexes.
#[derive(Clone, Default)]
struct Parts(Vec<(String, Outline)>);

impl Outline {
    /// The line of as much of `field`, such as `spec.ports[0].name` or `data[a.txt]`, as was written.
    pub fn line_of(&self, field: &str) -> u64 {
        let field = field.trim_start_matches(['.', '[', ']']);
        let leads = |(name, part): &(String, Self)| {
            let rest = field
                .strip_prefix(name.as_str())
                .filter(|rest| rest.is_empty() || rest.starts_with(['.', '[', ']']))?;
            Some((name.len(), part.line_of(rest)))
        };
        self.parts.0.iter().filter_map(leads).max().map_or(self.line, |(_, line)| line)
    }

    /// The member of this name, or the item of this index. One that was not written stands where this does.
    pub fn part(&self, name: &str) -> &Self {
        self.parts.0.iter().find(|(written, _)| written == name).map_or(self, |(_, part)| part)
    }

    /// Those of its members, in the order in which they were written.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.parts.0.iter().map(|(name, _)| name.as_str())
    }

    /// Those of the member `items`.
    pub fn into_items(self) -> impl Iterator<Item = Self> {
        let items = self.parts.0.into_iter().filter(|(name, _)| name == "items");
        items.flat_map(|(_, items)| items.parts.0).map(|(_, item)| item)
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parts = Spanned::<Parts>::deserialize(deserializer)?;
        Ok(Self { line: parts.referenced.line(), parts: parts.value })
    }
}

impl<'de> Deserialize<'de> for Parts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! has_no_parts {
    ($($visit:ident($($scalar:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $scalar)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Parts {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any YAML value")
    }

    has_no_parts!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.0.push((self.0.len().to_string(), item));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((key, parts)) = members.next_entry::<Spanned<String>, Self>()? {
            self.0.push((key.value, Outline { line: key.referenced.line(), parts }));
        }
        Ok(self)
    }
}
