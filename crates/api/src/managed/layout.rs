//! What ownership needs to know about a type: where it divides, and how its list items are told apart.

use coracle_model::schema::{Field, Message, Shape};
use serde_json::Value;

/// The type of one place in an object.
pub trait Layout: Sync {
    fn form(&self) -> Form<'_>;

    /// For [`Form::Object`]: the member of that name, if it may have one.
    fn member(&self, _name: &str) -> Option<Member<'_>> {
        None
    }

    /// What a list key of this type stands for when an item leaves it out.
    fn default_value(&self) -> Option<&Value> {
        None
    }
}

pub enum Form<'a> {
    String,
    Number,
    Boolean,
    /// Any of the three above, as for a quantity.
    Scalar,
    /// Any JSON, with one owner.
    Opaque,
    /// Any JSON. Objects divide by member, and all else has one owner.
    Deduced,
    /// A struct or a map. An atomic one has one owner.
    Object {
        atomic: bool,
    },
    List {
        items: &'a dyn Layout,
        identity: Identity<'a>,
    },
}

/// How the items of a list are told apart.
pub enum Identity<'a> {
    /// They are not: the list has one owner.
    Atomic,
    Value,
    Keys(Vec<&'a str>),
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub layout: &'a dyn Layout,
    /// True for a field of a struct, false for an entry of a map.
    pub declared: bool,
}

/// The layout of what has no schema.
pub struct Deduced;

impl Layout for Deduced {
    fn form(&self) -> Form<'_> {
        Form::Deduced
    }

    fn member(&self, _name: &str) -> Option<Member<'_>> {
        Some(Member { layout: &Deduced, declared: false })
    }
}

impl Layout for Message {
    fn form(&self) -> Form<'_> {
        Form::Object { atomic: self.atomic }
    }

    fn member(&self, name: &str) -> Option<Member<'_>> {
        self.field(name).map(|field| Member { layout: field, declared: true })
    }
}

impl Layout for Field {
    fn form(&self) -> Form<'_> {
        match (&self.shape, self.list_type, self.map_type) {
            (Shape::List(items), Some("set"), _) => Form::List { items: &**items, identity: Identity::Value },
            (Shape::List(items), Some("map"), _) => {
                Form::List { items: &**items, identity: Identity::Keys(self.list_keys.clone()) }
            }
            (Shape::Map(_) | Shape::Message(_), _, Some(map_type)) => Form::Object { atomic: map_type == "atomic" },
            (shape, ..) => shape.form(),
        }
    }

    fn member(&self, name: &str) -> Option<Member<'_>> {
        self.shape.member(name)
    }

    fn default_value(&self) -> Option<&Value> {
        self.default.as_ref()
    }
}

impl Layout for Shape {
    fn form(&self) -> Form<'_> {
        match self {
            Self::Bool => Form::Boolean,
            Self::Int32 | Self::Int64 | Self::Double => Form::Number,
            Self::String | Self::Bytes => Form::String,
            Self::Time | Self::MicroTime | Self::Quantity | Self::IntOrString => Form::Scalar,
            Self::Opaque(_) | Self::SchemaOr(..) => Form::Opaque,
            Self::Message(message) => message.form(),
            Self::List(items) => Form::List { items: &**items, identity: Identity::Atomic },
            Self::Map(_) => Form::Object { atomic: false },
        }
    }

    fn member(&self, name: &str) -> Option<Member<'_>> {
        match self {
            Self::Message(message) => message.member(name),
            Self::Map(entries) => Some(Member { layout: &**entries, declared: false }),
            _ => None,
        }
    }
}

/// The member `name` of an object that is already stored, which may predate its schema.
pub(super) fn member_or_deduced<'a>(layout: &'a dyn Layout, name: &str) -> Member<'a> {
    layout.member(name).unwrap_or(Member { layout: &Deduced, declared: false })
}
