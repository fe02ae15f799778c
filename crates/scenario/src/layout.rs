//! Checks a part of an object, or the way to a field, against the schema of its kind.

use coracle_model::Quantity;
use coracle_model::json::Json;
use coracle_model::schema::{self, Shape};
use serde_json::Value;

use crate::flaw::{Flaw, Within};
use crate::words;

/// What may stand in one place of an object.
#[derive(Clone)]
pub enum Layout<'a> {
    BuiltIn(Shape),
    /// Some of these words, in this shape.
    Enumerated(Shape, &'static [&'static str]),
    /// The root of a custom resource, whose schema leaves out what every object has.
    CustomObject(&'a Value),
    Custom(&'a Value),
    Free,
}

impl Layout<'_> {
    /// Also writes quantities as the API does, so that they compare as text.
    pub fn check(&self, value: &mut Value) -> Result<(), Flaw> {
        match value {
            Value::Null => Ok(()),
            Value::Object(members) => {
                // The others are the directives of a strategic patch.
                let mut fields = members.iter_mut().filter(|(key, _)| !key.starts_with('$'));
                fields.try_for_each(|(key, member)| self.member(key)?.check(member).within(key))
            }
            Value::Array(items) => {
                let layout = self.item().ok_or_else(|| self.mismatch("a list"))?;
                items.iter_mut().enumerate().try_for_each(|(index, item)| layout.check(item).within(index))
            }
            scalar => self.check_scalar(scalar),
        }
    }

    /// `path` has the names of members, and the indexes of items.
    pub fn check_path<'p>(&self, path: impl IntoIterator<Item = &'p str>) -> Result<(), Flaw> {
        let enter = |layout: Self, name: &str| match layout.item().filter(|_| name.parse::<usize>().is_ok()) {
            Some(item) => Ok(item),
            None => layout.member(name).map_err(|flaw| Flaw::new(format!("{name}: {}", flaw.message))),
        };
        path.into_iter().try_fold(self.clone(), enter).map(drop)
    }

    fn member(&self, name: &str) -> Result<Self, Flaw> {
        let unknown = |known: Vec<&str>| Flaw::at(name, format!("unknown field{}", words::suggestion(name, known)));
        match self {
            Self::BuiltIn(Shape::Message(message)) => match message.field(name) {
                Some(field) if field.allowed.is_empty() => Ok(Self::BuiltIn(field.shape.clone())),
                Some(field) => Ok(Self::Enumerated(field.shape.clone(), &field.allowed)),
                None => Err(unknown(message.fields().iter().map(|field| field.name).collect())),
            },
            Self::BuiltIn(Shape::Map(value)) | Self::Enumerated(Shape::Map(value), _) => {
                Ok(Self::BuiltIn(Shape::clone(value)))
            }
            Self::CustomObject(_) if ["apiVersion", "kind", "metadata"].contains(&name) => {
                let any = schema::message_for("v1", "ConfigMap").and_then(|message| message.field(name));
                Ok(any.map_or(Self::Free, |field| Self::BuiltIn(field.shape.clone())))
            }
            Self::Custom(schema) | Self::CustomObject(schema) => match schema["properties"].get(name) {
                Some(member) => Ok(Self::Custom(member)),
                None if schema["additionalProperties"].is_object() => Ok(Self::Custom(&schema["additionalProperties"])),
                None if is_open(schema) => Ok(Self::Free),
                None => Err(unknown(schema["properties"].members().map(|(key, _)| key.as_str()).collect())),
            },
            Self::BuiltIn(Shape::Opaque(_) | Shape::SchemaOr(..)) | Self::Free => Ok(Self::Free),
            _ => Err(self.mismatch("a mapping")),
        }
    }

    fn item(&self) -> Option<Self> {
        match self {
            Self::BuiltIn(Shape::List(item)) => Some(Self::BuiltIn(Shape::clone(item))),
            Self::Enumerated(Shape::List(item), allowed) => Some(Self::Enumerated(Shape::clone(item), allowed)),
            Self::Custom(schema) if schema["type"] == "array" => Some(Self::Custom(&schema["items"])),
            _ => self.expected().is_none().then_some(Self::Free),
        }
    }

    fn check_scalar(&self, value: &mut Value) -> Result<(), Flaw> {
        let fits = match self.expected() {
            None => true,
            Some(TEXT) if !value.is_string() => return Err(Flaw::new("expected text: write it in quotes")),
            Some(TEXT) => true,
            Some(NUMBER) => value.is_number(),
            Some(TRUTH) => value.is_boolean(),
            Some(NUMBER_OR_TEXT) => !value.is_boolean(),
            Some(_) => false,
        };
        match self {
            _ if !fits => Err(self.mismatch(&words::noun_of(value))),
            Self::BuiltIn(Shape::Quantity) => {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                *value = text.parse::<Quantity>().map_err(Flaw::new)?.to_string().into();
                Ok(())
            }
            Self::Enumerated(_, allowed) if value != "" && !allowed.contains(&value.text()) => {
                Err(Flaw::new(words::not_one_of(value.text(), allowed.iter().copied())))
            }
            _ => Ok(()),
        }
    }

    /// Nothing where anything may stand.
    fn expected(&self) -> Option<&'static str> {
        Some(match self {
            Self::BuiltIn(shape) | Self::Enumerated(shape, _) => match shape {
                Shape::Bool => TRUTH,
                Shape::Int32 | Shape::Int64 | Shape::Double => NUMBER,
                Shape::String | Shape::Bytes | Shape::Time | Shape::MicroTime => TEXT,
                Shape::Quantity | Shape::IntOrString => NUMBER_OR_TEXT,
                Shape::Message(_) | Shape::Map(_) => MAPPING,
                Shape::List(_) => LIST,
                Shape::Opaque(_) | Shape::SchemaOr(..) => return None,
            },
            Self::Custom(schema) | Self::CustomObject(schema) => match schema["type"].text() {
                "boolean" => TRUTH,
                "integer" | "number" => NUMBER,
                "string" => TEXT,
                "object" => MAPPING,
                "array" => LIST,
                _ => return None,
            },
            Self::Free => return None,
        })
    }

    fn mismatch(&self, found: &str) -> Flaw {
        Flaw::new(format!("expected {}, not {found}", self.expected().unwrap_or_default()))
    }
}

const TRUTH: &str = "true or false";
const NUMBER: &str = "a number";
const TEXT: &str = "text";
const NUMBER_OR_TEXT: &str = "a number or text";
const MAPPING: &str = "a mapping";
const LIST: &str = "a list";

fn is_open(schema: &Value) -> bool {
    let flags = ["x-kubernetes-preserve-unknown-fields", "x-kubernetes-embedded-resource", "additionalProperties"];
    schema.is_zero() || flags.into_iter().any(|flag| schema[flag].is_true())
}
