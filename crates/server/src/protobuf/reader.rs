//! Protobuf to JSON. Unknown fields are skipped, as upstream skips them.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use coracle_model::schema::{Alternative, Field, Message, Shape};
use jiff::SignedDuration;
use serde_json::{Map, Value};

use super::{
    EPOCH, ProtobufError,
    wire::{Payload, Records},
};

/// The levels of JSON that a body may have: few enough for `serde_json` to read it back, even inside a list.
const MOST_LEVELS: usize = 120;

type Outcome<T = ()> = Result<T, ProtobufError>;

pub(super) fn read(message: &Message, bytes: &[u8]) -> Outcome<Map<String, Value>> {
    let mut object = Map::new();
    read_fields(&mut object, message, bytes, 1)?;
    Ok(object)
}

fn read_fields(object: &mut Map<String, Value>, message: &Message, bytes: &[u8], level: usize) -> Outcome {
    if level > MOST_LEVELS {
        return Err(ProtobufError::TooDeep);
    }
    let fields = message.numbered_fields();
    let mut records = Records(bytes);
    while let Some((number, payload)) = records.read()? {
        let found = fields.binary_search_by_key(&number, |field| field.number);
        let Some(field) = found.ok().and_then(|position| fields.get(position)) else { continue };
        let place = Place { field, level };
        let mut value = object.remove(field.name).unwrap_or_default();
        match (&field.shape, payload) {
            (Shape::Message(embedded), Payload::Bytes(bytes)) if field.inline => {
                read_fields(object, embedded, bytes, level)?;
            }
            (_, Payload::Bytes(bytes)) if field.boxed => place.read_all(&mut value, &field.shape, bytes, 1)?,
            _ => place.read(&mut value, &field.shape, payload)?,
        }
        // Go sends every field that is not a pointer, so a zero there means absent.
        let is_zero = value == "" || value == 0 || value == false;
        if !value.is_null() && (field.pointer || field.always_printed || !is_zero) {
            object.insert(field.name.to_owned(), value);
        }
    }
    Ok(())
}

/// The field that is being read, and how many levels of JSON are around its value.
#[derive(Clone, Copy)]
struct Place<'a> {
    field: &'a Field,
    level: usize,
}

impl Place<'_> {
    /// Reads one record into `slot`: it replaces a scalar, and adds to a message, list or map.
    fn read(self, slot: &mut Value, shape: &Shape, payload: Payload) -> Outcome {
        let inside = Place { level: self.level + 1, ..self };
        match (shape, payload) {
            (Shape::Message(message), Payload::Bytes(bytes)) => {
                let mut object = take_object(slot);
                read_fields(&mut object, message, bytes, inside.level)?;
                *slot = object.into();
            }
            (Shape::List(element), Payload::Bytes(packed)) if matches!(**element, Shape::Int32 | Shape::Int64) => {
                let mut integers = Records(packed);
                while !integers.0.is_empty() {
                    self.read(slot, shape, Payload::Integer(integers.integer().ok_or(ProtobufError::Malformed)?))?;
                }
            }
            (Shape::List(element), _) => {
                let mut item = Value::Null;
                inside.read(&mut item, element, payload)?;
                match slot {
                    Value::Array(items) => items.push(item),
                    _ => *slot = vec![item].into(),
                }
            }
            (Shape::Map(element), Payload::Bytes(entry)) => {
                let mut value = Value::Null;
                match **element {
                    Shape::List(_) => inside.read_all(&mut value, element, Records::last_bytes(entry, 2)?, 1)?,
                    _ => inside.read_all(&mut value, element, entry, 2)?,
                }
                let mut entries = take_object(slot);
                entries.insert(String::from_utf8_lossy(Records::last_bytes(entry, 1)?).into_owned(), value);
                *slot = entries.into();
            }
            (Shape::SchemaOr(schema, other), Payload::Bytes(bytes)) => *slot = self.schema_or(schema, *other, bytes)?,
            _ => *slot = self.scalar(shape, payload)?,
        }
        Ok(())
    }

    /// Reads every record of `message` that has the `wanted` number.
    fn read_all(self, slot: &mut Value, shape: &Shape, message: &[u8], wanted: u32) -> Outcome {
        let mut records = Records(message);
        while let Some((number, payload)) = records.read()? {
            if number == wanted {
                self.read(slot, shape, payload)?;
            }
        }
        Ok(())
    }

    fn schema_or(self, schema: &'static Message, other: Alternative, bytes: &[u8]) -> Outcome<Value> {
        let schema = Shape::Message(schema);
        let mut value = Value::Null;
        match other {
            Alternative::Bool => value = (Records::last_integer(bytes, 1)? != 0).into(),
            Alternative::Schemas => self.read_all(&mut value, &Shape::List(schema.clone().into()), bytes, 2)?,
            Alternative::Strings => self.read_all(&mut value, &Shape::List(Shape::String.into()), bytes, 2)?,
        }
        if !value.is_array() {
            self.read_all(&mut value, &schema, bytes, if matches!(other, Alternative::Bool) { 2 } else { 1 })?;
        }
        Ok(value)
    }

    fn scalar(self, shape: &Shape, payload: Payload) -> Outcome<Value> {
        let invalid = ProtobufError::InvalidField(self.field.name);
        let text = |bytes| Value::from(String::from_utf8_lossy(bytes));
        Ok(match (shape, payload) {
            (Shape::Bool, Payload::Integer(integer)) => (integer != 0).into(),
            (Shape::Int32, Payload::Integer(integer)) => (integer as i32).into(),
            (Shape::Int64, Payload::Integer(integer)) => integer.into(),
            (Shape::Double, Payload::Double(double)) if double.is_finite() => double.into(),
            (Shape::String, Payload::Bytes(bytes)) => text(bytes),
            (Shape::Bytes, Payload::Bytes(bytes)) => STANDARD.encode(bytes).into(),
            (Shape::Time | Shape::MicroTime | Shape::Opaque(_), Payload::Bytes([])) => Value::Null,
            (Shape::Time | Shape::MicroTime, Payload::Bytes(bytes)) => {
                let seconds = SignedDuration::from_secs(Records::last_integer(bytes, 1)?);
                let nanos = SignedDuration::from_nanos(Records::last_integer(bytes, 2)?);
                let time = EPOCH.checked_add(seconds).and_then(|time| time.checked_add(nanos)).map_err(|_| invalid)?;
                format!("{time:.*}Z", if matches!(shape, Shape::Time) { 0 } else { 6 }).into()
            }
            (Shape::Quantity, Payload::Bytes([])) => "0".into(),
            (Shape::Quantity, Payload::Bytes(bytes)) => text(Records::last_bytes(bytes, 1)?),
            (Shape::IntOrString, Payload::Bytes(bytes)) => match Records::last_integer(bytes, 1)? {
                0 => (Records::last_integer(bytes, 2)? as i32).into(),
                1 => text(Records::last_bytes(bytes, 3)?),
                _ => return Err(invalid),
            },
            (Shape::Opaque(_), Payload::Bytes(bytes)) => {
                let json = serde_json::from_slice(Records::last_bytes(bytes, 1)?).map_err(|_| invalid)?;
                if self.level + levels(&json) > MOST_LEVELS {
                    return Err(ProtobufError::TooDeep);
                }
                json
            }
            _ => return Err(invalid),
        })
    }
}

fn take_object(slot: &mut Value) -> Map<String, Value> {
    slot.as_object_mut().map(std::mem::take).unwrap_or_default()
}

fn levels(json: &Value) -> usize {
    match json {
        Value::Array(items) => 1 + items.iter().map(levels).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(levels).max().unwrap_or(0),
        _ => 0,
    }
}
