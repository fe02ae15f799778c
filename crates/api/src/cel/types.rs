//! Static types, and when one may stand for another.

use std::fmt;
use std::sync::Arc;

use super::Shape;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    /// Known only at run time.
    Dyn,
    /// Whatever its surroundings need, as for the items of `[]`.
    Free,
    /// In a signature, the first or second type that a call chooses.
    Parameter(usize),
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    Duration,
    Timestamp,
    /// The type of types.
    Meta,
    List(Arc<Type>),
    Map(Arc<Type>, Arc<Type>),
    Optional(Arc<Type>),
    Object(Arc<Shape>),
    /// A library's own, such as `net.IP`.
    Opaque(&'static str),
}

impl Type {
    pub fn list(item: Self) -> Self {
        Self::List(item.into())
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::Map(key.into(), value.into())
    }

    pub fn optional(content: Self) -> Self {
        Self::Optional(content.into())
    }

    /// The type that covers both, if they may be compared or be the two arms of a choice.
    pub fn common(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            (Self::Free, known) | (known, Self::Free) => known.clone(),
            (Self::Dyn, _) | (_, Self::Dyn) => Self::Dyn,
            (Self::Null, known) | (known, Self::Null) if known.is_nullable() => known.clone(),
            (Self::List(a), Self::List(b)) => Self::list(a.common(b)?),
            (Self::Optional(a), Self::Optional(b)) => Self::optional(a.common(b)?),
            (Self::Map(a, x), Self::Map(b, y)) => Self::map(a.common(b)?, x.common(y)?),
            _ => (self == other).then(|| self.clone())?,
        })
    }

    /// Whether both may be items of one literal, where `dyn` is a type like any other.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Free, _) | (_, Self::Free) => true,
            (Self::List(a), Self::List(b)) | (Self::Optional(a), Self::Optional(b)) => a.is_same(b),
            (Self::Map(a, x), Self::Map(b, y)) => a.is_same(b) && x.is_same(y),
            _ => self == other,
        }
    }

    fn is_nullable(&self) -> bool {
        matches!(self, Self::Object(_) | Self::Opaque(_) | Self::Optional(_) | Self::Duration | Self::Timestamp)
    }

    pub fn is_scalar(&self) -> bool {
        match self {
            Self::Optional(content) => content.is_scalar(),
            _ => matches!(self, Self::Bool | Self::Int | Self::Uint | Self::Double | Self::Duration | Self::Timestamp),
        }
    }

    /// What is known of a variable whose expression has this type.
    pub fn as_variable(&self) -> Self {
        match self {
            Self::List(item) => Self::list(item.as_variable()),
            Self::Map(key, value) => Self::map(key.as_variable(), value.as_variable()),
            Self::Free | Self::Meta | Self::Optional(_) | Self::Object(_) | Self::Opaque(_) => Self::Dyn,
            plain => plain.clone(),
        }
    }

    pub fn depth(&self) -> usize {
        match self {
            Self::List(inner) | Self::Optional(inner) => 1 + inner.depth(),
            Self::Map(key, value) => 1 + key.depth().max(value.depth()),
            _ => 0,
        }
    }

    /// Whether this type of a signature takes `argument`, given and narrowing what the call has `chosen`.
    pub fn accepts(&self, argument: &Self, chosen: &mut [Self; 2]) -> bool {
        match (self, argument) {
            (&Self::Parameter(which), _) => chosen[which].common(argument).map(|both| chosen[which] = both).is_some(),
            (Self::List(a), Self::List(b)) | (Self::Optional(a), Self::Optional(b)) => a.accepts(b, chosen),
            (Self::List(a) | Self::Optional(a), Self::Dyn) => a.accepts(argument, chosen),
            (Self::Map(a, x), Self::Map(b, y)) => a.accepts(b, chosen) && x.accepts(y, chosen),
            (Self::Map(a, x), Self::Dyn) => a.accepts(argument, chosen) && x.accepts(argument, chosen),
            _ => self.common(argument).is_some(),
        }
    }

    pub fn with_parameters(&self, chosen: &[Self; 2]) -> Self {
        match self {
            &Self::Parameter(which) => chosen[which].clone(),
            Self::List(item) => Self::list(item.with_parameters(chosen)),
            Self::Optional(content) => Self::optional(content.with_parameters(chosen)),
            Self::Map(key, value) => Self::map(key.with_parameters(chosen), value.with_parameters(chosen)),
            _ => self.clone(),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(item) => write!(f, "list({item})"),
            Self::Map(key, value) => write!(f, "map({key}, {value})"),
            Self::Optional(content) => write!(f, "optional_type({content})"),
            Self::Object(_) => f.write_str("object"),
            Self::Opaque(name) => f.write_str(name),
            Self::Free | Self::Parameter(_) => f.write_str("dyn"),
            Self::Meta => f.write_str("type"),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}
