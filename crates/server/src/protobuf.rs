//! Kubernetes' protobuf encoding, converted to and from JSON by the schema table.

mod reader;
pub(crate) mod wire;
mod writer;

use coracle_model::schema::{Message, message_for};
use jiff::civil::DateTime;
use serde_json::Value;

use wire::{Records, Writer};

/// The media type of a body. That of a watch adds `;stream=watch`.
pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";

const MAGIC: &[u8] = b"k8s\0";

/// Times are converted as civil times in UTC, since a timestamp cannot hold the last day of the year 9999.
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// Why a body cannot be converted.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtobufError {
    #[error("provided data does not appear to be a protobuf message, expected prefix [107 56 115 0]")]
    NoEnvelope,
    #[error("the kind {kind:?} in version {api_version:?} has no protobuf encoding")]
    UnsupportedKind { api_version: String, kind: String },
    #[error("the protobuf message is cut short or malformed")]
    Malformed,
    #[error("the protobuf message is nested too deeply")]
    TooDeep,
    #[error("the field {0:?} holds a value that its type does not allow")]
    InvalidField(&'static str),
}

/// Whether a kind has a protobuf encoding. Custom resources and coracle's own kinds do not.
pub fn supports(api_version: &str, kind: &str) -> bool {
    numbered_message(api_version, kind).is_ok()
}

/// Decodes a request body into an object with its `apiVersion` and `kind`. Conform it like any JSON body.
pub fn decode(body: &[u8]) -> Result<Value, ProtobufError> {
    let envelope = body.strip_prefix(MAGIC).ok_or(ProtobufError::NoEnvelope)?;
    let type_meta = Records::last_bytes(envelope, 1)?;
    let api_version = String::from_utf8_lossy(Records::last_bytes(type_meta, 1)?);
    let kind = String::from_utf8_lossy(Records::last_bytes(type_meta, 2)?);
    let mut object = reader::read(numbered_message(&api_version, &kind)?, Records::last_bytes(envelope, 2)?)?;
    object.insert("apiVersion".to_owned(), api_version.into());
    object.insert("kind".to_owned(), kind.into());
    Ok(object.into())
}

/// Encodes a conforming object, list or Status, which names its own `apiVersion` and `kind`.
pub fn encode(object: &Value) -> Result<Vec<u8>, ProtobufError> {
    let mut out = Writer::default();
    write_envelope(&mut out, object)?;
    Ok(out.into_bytes())
}

/// Encodes one frame of a watch stream. `event_type` is `ADDED`, `BOOKMARK`, `ERROR` and so on.
pub fn encode_watch_event(event_type: &str, object: &Value) -> Result<Vec<u8>, ProtobufError> {
    let mut event = Writer::default();
    event.text(1, event_type);
    event.nested(2, |extension| extension.nested(1, |raw| write_envelope(raw, object)))?;
    let event = event.into_bytes();
    let length = u32::try_from(event.len()).map_err(|_| ProtobufError::Malformed)?;
    Ok([&length.to_be_bytes(), event.as_slice()].concat())
}

fn write_envelope(out: &mut Writer, object: &Value) -> Result<(), ProtobufError> {
    let [api_version, kind] = ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
    let message = numbered_message(api_version, kind)?;
    out.unframed(MAGIC);
    out.nested(1, |type_meta| {
        type_meta.text(1, api_version);
        type_meta.text(2, kind);
    });
    out.nested(2, |body| writer::write(body, message, object))?;
    // The content encoding and type, which upstream sends empty.
    out.text(3, "");
    out.text(4, "");
    Ok(())
}

fn numbered_message(api_version: &str, kind: &str) -> Result<&'static Message, ProtobufError> {
    message_for(api_version, kind)
        .filter(|message| !message.numbered_fields().is_empty())
        .ok_or_else(|| ProtobufError::UnsupportedKind { api_version: api_version.to_owned(), kind: kind.to_owned() })
}

#[cfg(test)]
mod tests;
