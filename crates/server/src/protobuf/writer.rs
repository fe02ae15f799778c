//! JSON to protobuf, with the same bytes as upstream's generated code.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use coracle_model::schema::{Alternative, Field, Message, Shape};
use jiff::civil::DateTime;
use serde_json::Value;

use super::{EPOCH, ProtobufError, wire::Writer};

type Outcome = Result<(), ProtobufError>;

/// Writes the fields of `object`. Only a pointer or a collection may be left out: any other is written as its zero.
pub(super) fn write(out: &mut Writer, message: &Message, object: &Value) -> Outcome {
    for field in message.numbered_fields() {
        let value = if field.inline { object } else { &object[field.name] };
        match field.shape {
            Shape::List(_) if field.boxed => {
                out.nested(field.number, |out| Place(field).write(out, 1, &field.shape, value))
            }
            Shape::Bytes if value.is_null() => Ok(()),
            _ if field.pointer && value.is_null() => Ok(()),
            _ => Place(field).write(out, field.number, &field.shape, value),
        }?;
    }
    Ok(())
}

/// The field that is being written, to blame for a value of the wrong type.
#[derive(Clone, Copy)]
struct Place<'a>(&'a Field);

impl Place<'_> {
    fn write(self, out: &mut Writer, number: u32, shape: &Shape, value: &Value) -> Outcome {
        match shape {
            Shape::Bool => out.integer(number, self.get(value, Value::as_bool)?.into()),
            Shape::Int32 | Shape::Int64 => out.integer(number, self.get(value, Value::as_i64)?),
            Shape::Double => out.double(number, self.get(value, Value::as_f64)?),
            Shape::String => out.text(number, self.get(value, Value::as_str)?),
            Shape::Bytes => out.bytes(number, &self.get(value, |text| STANDARD.decode(text.as_str()?).ok())?),
            Shape::Time | Shape::MicroTime => {
                let since_epoch = self.get(value, |text| {
                    Some(Some(text.as_str()?.strip_suffix('Z')?.parse::<DateTime>().ok()?.duration_since(EPOCH)))
                })?;
                out.nested(number, |out| {
                    if let Some(nanos) = since_epoch.map(|duration| duration.as_nanos()) {
                        out.integer(1, nanos.div_euclid(1_000_000_000) as i64);
                        out.integer(2, nanos.rem_euclid(1_000_000_000) as i64);
                    }
                });
            }
            Shape::Quantity => {
                let text = self.get(value, |text| text.as_str().map(Some))?;
                out.nested(number, |out| out.text(1, text.unwrap_or("0")));
            }
            Shape::IntOrString => {
                let integer = if value.is_string() { 0 } else { self.get(value, Value::as_i64)? };
                out.nested(number, |out| {
                    out.integer(1, value.is_string().into());
                    out.integer(2, integer);
                    out.text(3, value.as_str().unwrap_or_default());
                });
            }
            Shape::Opaque(_) if value.is_null() => out.bytes(number, &[]),
            Shape::Opaque(_) => out.nested(number, |out| out.text(1, &value.to_string())),
            Shape::SchemaOr(schema, other) => out.nested(number, |out| self.schema_or(out, schema, *other, value))?,
            Shape::Message(message) => {
                self.get(value, |value| value.is_object().then_some(()))?;
                out.nested(number, |out| write(out, message, value))?;
            }
            Shape::List(element) => {
                for item in self.get(value, |items| items.as_array().map(Vec::as_slice))? {
                    self.write(out, number, element, item)?;
                }
            }
            Shape::Map(element) => {
                for (key, entry) in self.get(value, |entries| entries.as_object().map(Some))?.into_iter().flatten() {
                    out.nested(number, |out| self.entry(out, key, element, entry))?;
                }
            }
        }
        Ok(())
    }

    fn entry(self, out: &mut Writer, key: &str, shape: &Shape, value: &Value) -> Outcome {
        out.text(1, key);
        match shape {
            Shape::List(_) => out.nested(2, |out| self.write(out, 1, shape, value)),
            _ => self.write(out, 2, shape, value),
        }
    }

    fn schema_or(self, out: &mut Writer, schema: &'static Message, other: Alternative, value: &Value) -> Outcome {
        let schema = Shape::Message(schema);
        match (other, value) {
            (Alternative::Bool, _) => {
                out.integer(1, (*value != false).into());
                if value.is_object() { self.write(out, 2, &schema, value) } else { Ok(()) }
            }
            (_, Value::Object(_)) => self.write(out, 1, &schema, value),
            (Alternative::Schemas, _) => self.write(out, 2, &Shape::List(schema.into()), value),
            (Alternative::Strings, _) => self.write(out, 2, &Shape::List(Shape::String.into()), value),
        }
    }

    /// What `read` finds in `value`, or the zero for null.
    fn get<'a, T: Default>(
        self,
        value: &'a Value,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<T, ProtobufError> {
        if value.is_null() { Ok(T::default()) } else { read(value).ok_or(ProtobufError::InvalidField(self.0.name)) }
    }
}
