//! A checked expression: names are places, calls are library entries, and macros are nodes.

use coracle_model::Text;

use super::library::Function;
use super::{Type, Val};
use crate::custom::pattern::Pattern;

pub struct Node {
    pub ty: Type,
    pub op: Op,
}

pub enum Op {
    Literal(Literal),
    /// An input, or after those the variable of an enclosing loop.
    Slot(usize),
    /// A member of `variables`.
    Variable(usize),
    Select(Box<Node>, Text, Access),
    Index(Box<[Node; 2]>, Access),
    List(Vec<Element>),
    Map(Vec<(Node, Element)>),
    /// `&&` is decided by `false`, and `||` by `true`.
    Logic {
        deciding: bool,
        sides: Box<[Node; 2]>,
    },
    Choice(Box<[Node; 3]>),
    /// The receiver is the first argument. There are several candidates only where an argument is `dyn`.
    Call(Vec<&'static Function>, Vec<Node>),
    /// `orValue` unwraps the optional, and `or` does not.
    Fallback {
        unwraps: bool,
        sides: Box<[Node; 2]>,
    },
    /// `optMap` wraps the result, and `optFlatMap` does not.
    MapOptional {
        wraps: bool,
        sides: Box<[Node; 2]>,
    },
    Loop(Box<Loop>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// `a.b`
    Required,
    /// `a.?b`
    Optional,
    /// `has(a.b)`
    Test,
}

pub struct Element {
    pub value: Node,
    /// Written `?value`: it is an optional, and is left out if empty.
    pub is_optional: bool,
}

pub enum Literal {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
    Type(&'static str),
    Pattern(Pattern),
}

pub struct Loop {
    pub fold: Fold,
    pub range: Node,
    /// Whether it binds the index or key and the value, rather than a list's item or a map's key alone.
    pub binds_pair: bool,
    pub filter: Option<Node>,
    pub body: Node,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    All,
    Exists,
    ExistsOne,
    List,
    Map,
    MapEntries,
}

impl Literal {
    pub fn value(&self) -> Val<'_> {
        match *self {
            Self::Null => Val::Null,
            Self::Bool(truth) => Val::Bool(truth),
            Self::Int(number) => Val::Int(number),
            Self::Uint(number) => Val::Uint(number),
            Self::Double(number) => Val::Double(number),
            Self::String(ref text) => text.as_str().into(),
            Self::Bytes(ref bytes) => Val::Bytes(bytes.as_slice().into()),
            Self::Type(name) => Val::Type(name),
            Self::Pattern(ref pattern) => Val::Pattern(pattern),
        }
    }
}

impl Fold {
    /// What one turn costs besides its filter and body.
    pub fn overhead(self) -> u64 {
        match self {
            Self::ExistsOne | Self::MapEntries => 2,
            Self::All | Self::Map => 3,
            Self::Exists => 4,
            Self::List => 12,
        }
    }
}
