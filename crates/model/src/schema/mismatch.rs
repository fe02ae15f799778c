//! Where in an object a value has the wrong type, in the words of upstream's decoder.

use serde_json::Value;

use super::{Message, Shape};

/// A value that its field cannot hold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Mismatch {
    /// Such as `spec.containers[0].name`. Empty for the object itself.
    pub path: String,
    reason: String,
}

/// The way from the root to a value. It lives on the stack and becomes text only when something is wrong.
#[derive(Clone, Copy)]
pub(super) enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a Message, &'a str),
    Key(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl Path<'_> {
    pub(super) fn render(&self) -> String {
        match *self {
            Path::Root => String::new(),
            Path::Field(Path::Root, _, name) => name.to_owned(),
            Path::Field(parent, _, name) | Path::Key(parent, name) => format!("{}.{name}", parent.render()),
            Path::Index(parent, index) => format!("{}[{index}]", parent.render()),
        }
    }

    /// The innermost struct, and the names of the fields on the way, each after a dot.
    fn go_field(&self) -> Option<(&str, String)> {
        match *self {
            Path::Root => None,
            Path::Field(parent, owner, name) => {
                Some((owner.name, format!("{}.{name}", parent.go_field().unwrap_or_default().1)))
            }
            Path::Key(parent, _) | Path::Index(parent, _) => parent.go_field(),
        }
    }

    /// A value of the right JSON type that does not parse.
    pub(super) fn malformed(&self, reason: String) -> Mismatch {
        Mismatch { path: self.render(), reason }
    }

    pub(super) fn wrong_type(&self, found: &Value, shape: &Shape) -> Mismatch {
        self.cannot_unmarshal(found, &go_type(shape))
    }

    pub(super) fn not_a_struct(&self, found: &Value, message: &Message) -> Mismatch {
        self.cannot_unmarshal(found, &go_struct(message))
    }

    fn cannot_unmarshal(&self, found: &Value, go_type: &str) -> Mismatch {
        let found = match found {
            Value::Null => "null".to_owned(),
            Value::Bool(_) => "bool".to_owned(),
            Value::Number(number) if go_type.starts_with("int") => format!("number {number}"),
            Value::Number(_) => "number".to_owned(),
            Value::String(_) => "string".to_owned(),
            Value::Array(_) => "array".to_owned(),
            Value::Object(_) => "object".to_owned(),
        };
        let place = self.go_field().map_or("value".to_owned(), |(owner, names)| format!("struct field {owner}{names}"));
        self.malformed(format!("json: cannot unmarshal {found} into Go {place} of type {go_type}"))
    }
}

fn go_type(shape: &Shape) -> String {
    match shape {
        Shape::Bool => "bool".to_owned(),
        Shape::Int32 | Shape::IntOrString => "int32".to_owned(),
        Shape::Int64 => "int64".to_owned(),
        Shape::Double => "float64".to_owned(),
        Shape::String | Shape::Time | Shape::MicroTime => "string".to_owned(),
        Shape::Bytes => "[]uint8".to_owned(),
        Shape::Quantity => "resource.Quantity".to_owned(),
        Shape::Opaque(_) => "runtime.RawExtension".to_owned(),
        Shape::SchemaOr(message, _) | Shape::Message(message) => go_struct(message),
        Shape::List(element) => format!("[]{}", go_type(element)),
        Shape::Map(element) => format!("map[string]{}", go_type(element)),
    }
}

fn go_struct(message: &Message) -> String {
    format!("{}.{}", message.full_name.rsplit('.').nth(1).unwrap_or_default(), message.name)
}
