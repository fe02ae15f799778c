//! Run-time values. Those that come from JSON borrow it, and are converted as they are reached.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use coracle_model::Quantity;
use coracle_model::Text;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::library::authorizer::Question;
use super::library::url::Url;
use super::shape::{Identity, Shape, escaped};
use crate::custom::pattern::Pattern;

#[derive(Clone)]
pub(crate) enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Str<'a>),
    Bytes(Rc<[u8]>),
    /// In nanoseconds.
    Duration(i64),
    Timestamp(Timestamp),
    Type(&'static str),
    List(List<'a>, &'a Identity),
    Map(Map<'a>),
    Optional(Option<Rc<Val<'a>>>),
    /// A literal that was compiled with its expression.
    Pattern(&'a Pattern),
    Quantity(Rc<Quantity>),
    Url(Rc<Url>),
    Ip(std::net::IpAddr),
    Cidr(ipnet::IpNet),
    Semver(Rc<semver::Version>),
    Format(&'static str),
    Question(Rc<Question<'a>>),
    Decision(bool),
}

#[derive(Clone)]
pub(crate) enum Str<'a> {
    Borrowed(&'a str),
    Shared(Rc<str>),
}

#[derive(Clone)]
pub(crate) enum List<'a> {
    Json(&'a [Value], &'a Shape),
    Built(Rc<[Val<'a>]>),
}

#[derive(Clone)]
pub(crate) enum Map<'a> {
    Json(&'a serde_json::Map<String, Value>, &'a Shape),
    Object(&'a serde_json::Map<String, Value>, &'a BTreeMap<Text, (Text, Arc<Shape>)>),
    Built(Rc<Entries<'a>>),
}

pub(crate) type Entries<'a> = BTreeMap<Key, (Val<'a>, Val<'a>)>;

/// A value as a map tells it from others: `1`, `1u` and `1.0` are one key.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    Bool(bool),
    Number(i128),
    String(Text),
    Parts(Vec<Option<Key>>),
}

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Shared(text) => text,
        }
    }
}

impl<'a> From<&'a str> for Val<'a> {
    fn from(text: &'a str) -> Self {
        Self::String(Str::Borrowed(text))
    }
}

impl<'a> FromIterator<Val<'a>> for Val<'a> {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        Self::List(List::Built(items.into_iter().collect()), &Identity::Position)
    }
}

impl<'a> List<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Json(items, _) => items.len(),
            Self::Built(items) => items.len(),
        }
    }

    pub fn get(&self, index: usize) -> Option<Val<'a>> {
        match self {
            Self::Json(items, shape) => items.get(index).map(|item| shape.read(item)),
            Self::Built(items) => items.get(index).cloned(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Val<'a>> + '_ {
        (0..self.len()).filter_map(|index| self.get(index))
    }

    pub fn contains(&self, wanted: &Val<'a>) -> bool {
        self.iter().any(|item| item == *wanted)
    }
}

impl<'a> Map<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Json(members, _) | Self::Object(members, _) => members.len(),
            Self::Built(entries) => entries.len(),
        }
    }

    pub fn get(&self, key: &Val) -> Option<Val<'a>> {
        match self {
            Self::Json(members, shape) => members.get(key.as_str()?).map(|member| shape.read(member)),
            Self::Object(members, fields) => {
                let (name, shape) = fields.get(key.as_str()?)?;
                members.get(name.as_str()).filter(|member| !member.is_null()).map(|member| shape.read(member))
            }
            Self::Built(entries) => entries.get(&key.to_key()?).map(|(_, value)| value.clone()),
        }
    }

    pub fn iter(&self) -> Box<dyn Iterator<Item = (Val<'a>, Val<'a>)> + '_> {
        match *self {
            Self::Json(members, shape) => {
                Box::new(members.iter().map(|(key, it)| (key.as_str().into(), shape.read(it))))
            }
            Self::Object(members, fields) => Box::new(members.iter().map(|(key, member)| {
                let name = escaped(key);
                (Val::text(&name), fields.get(&name).map_or(Shape::any(), |(_, shape)| shape).read(member))
            })),
            Self::Built(ref entries) => Box::new(entries.values().cloned()),
        }
    }

    fn equals(&self, other: &Self) -> bool {
        self.len() == other.len()
            && match (self, other) {
                // Members that the schema keeps without naming count too.
                (Self::Object(..), Self::Object(..)) => self.iter().eq(other.iter()),
                _ => self.iter().all(|(key, value)| other.get(&key) == Some(value)),
            }
    }
}

impl<'a> Val<'a> {
    /// A string that owns a copy of `text`.
    pub fn text(text: impl AsRef<str>) -> Self {
        Self::String(Str::Shared(text.as_ref().into()))
    }

    pub fn optional(content: Option<Self>) -> Self {
        Self::Optional(content.map(Rc::new))
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn to_key(&self) -> Option<Key> {
        match *self {
            Self::Bool(truth) => Some(Key::Bool(truth)),
            Self::Double(real) => (real.fract() == 0.0).then_some(Key::Number(real as i128)),
            Self::String(ref text) => Some(Key::String((**text).into())),
            _ => self.whole().map(Key::Number),
        }
    }

    /// What its counterpart in another set or keyed list has in common with it.
    pub(super) fn identity(&self, identity: &Identity) -> Option<Key> {
        let of = |part: Self| part.identity(&Identity::Value);
        match (self, identity) {
            (Self::Map(map), Identity::Keys(keys)) => {
                Some(Key::Parts(keys.iter().map(|key| map.get(&Val::text(escaped(key))).and_then(of)).collect()))
            }
            (Self::Map(map), _) => Some(Key::Parts(map.iter().flat_map(|(key, value)| [of(key), of(value)]).collect())),
            (Self::List(list, _), _) => Some(Key::Parts(list.iter().map(of).collect())),
            (Self::Bytes(bytes), _) => Some(Key::String(bytes.escape_ascii().to_string().into())),
            (Self::Double(real), _) => Some(Key::Number(real.to_bits().into())),
            (&Self::Duration(nanos), _) => Some(Key::Number(nanos.into())),
            (Self::Timestamp(time), _) => Some(Key::Number(time.as_nanosecond())),
            _ => self.to_key(),
        }
    }

    pub(super) fn whole(&self) -> Option<i128> {
        match *self {
            Self::Int(number) => Some(number.into()),
            Self::Uint(number) => Some(number.into()),
            _ => None,
        }
    }

    /// `None` for values that have no order between them, NaN among them.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.partial_cmp(b),
            (Self::String(a), Self::String(b)) => (**a).partial_cmp(&**b),
            (Self::Bytes(a), Self::Bytes(b)) => a.partial_cmp(b),
            (Self::Duration(a), Self::Duration(b)) => a.partial_cmp(b),
            (Self::Timestamp(a), Self::Timestamp(b)) => a.partial_cmp(b),
            (Self::Double(a), Self::Double(b)) => a.partial_cmp(b),
            (Self::Double(a), b) => a.partial_cmp(&(b.whole()? as f64)),
            (a, Self::Double(b)) => (a.whole()? as f64).partial_cmp(b),
            (a, b) => a.whole()?.partial_cmp(&b.whole()?),
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::String(_) | Self::Pattern(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Type(_) => "type",
            Self::List(..) => "list",
            Self::Map(Map::Object(..)) => "object",
            Self::Map(_) => "map",
            Self::Optional(_) => "optional_type",
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Url(_) => "kubernetes.URL",
            Self::Ip(_) => "net.IP",
            Self::Cidr(_) => "net.CIDR",
            Self::Semver(_) => "kubernetes.Semver",
            Self::Format(_) => "kubernetes.NamedFormat",
            Self::Question(_) => "kubernetes.authorization.Authorizer",
            Self::Decision(_) => "kubernetes.authorization.Decision",
        }
    }

    /// Counts the values that were built into this one against `allowance`, and returns whether they fit it and
    /// `depth`. Sharing lets a short expression build a value that nothing could walk.
    pub(super) fn fits(&self, depth: usize, allowance: &mut usize) -> bool {
        let mut holds = |part: &Self| {
            depth > 0
                && allowance.checked_sub(1).map(|left| *allowance = left).is_some()
                && part.fits(depth - 1, allowance)
        };
        match self {
            Self::List(List::Built(items), _) => items.iter().all(holds),
            Self::Map(Map::Built(entries)) => entries.values().all(|(_, value)| holds(value)),
            Self::Optional(Some(content)) => holds(content),
            _ => true,
        }
    }
}

/// CEL's `==`. The left list says whether order matters.
impl PartialEq for Val<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::List(a, _), Self::List(b, _)) if a.len() != b.len() => false,
            (Self::List(a, Identity::Position), Self::List(b, _)) => a.iter().eq(b.iter()),
            (Self::List(a, identity), Self::List(b, _)) => {
                let own: BTreeMap<_, _> = a.iter().map(|item| (item.identity(identity), item)).collect();
                b.iter().all(|item| own.get(&item.identity(identity)) == Some(&item))
            }
            (Self::Map(a), Self::Map(b)) => a.equals(b),
            (Self::Optional(a), Self::Optional(b)) => a == b,
            (Self::Type(a), Self::Type(b)) | (Self::Format(a), Self::Format(b)) => a == b,
            (Self::Quantity(a), Self::Quantity(b)) => a == b,
            (Self::Url(a), Self::Url(b)) => a == b,
            (Self::Ip(a), Self::Ip(b)) => a == b,
            (Self::Cidr(a), Self::Cidr(b)) => a == b,
            (Self::Semver(a), Self::Semver(b)) => a.cmp_precedence(b).is_eq(),
            _ => self.compare(other) == Some(Ordering::Equal),
        }
    }
}
