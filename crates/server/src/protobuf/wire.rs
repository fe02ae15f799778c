//! Protobuf's numbered records, read and written without generated types.

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

use super::ProtobufError;

#[derive(Default)]
pub(crate) struct Writer(Vec<u8>);

impl Writer {
    pub(crate) fn integer(&mut self, number: u32, value: i64) {
        encode_key(number, WireType::Varint, &mut self.0);
        encode_varint(value.cast_unsigned(), &mut self.0);
    }

    pub(crate) fn double(&mut self, number: u32, value: f64) {
        encode_key(number, WireType::SixtyFourBit, &mut self.0);
        self.unframed(&value.to_le_bytes());
    }

    pub(crate) fn bytes(&mut self, number: u32, value: &[u8]) {
        encode_key(number, WireType::LengthDelimited, &mut self.0);
        encode_varint(value.len() as u64, &mut self.0);
        self.unframed(value);
    }

    pub(crate) fn text(&mut self, number: u32, value: &str) {
        self.bytes(number, value.as_bytes());
    }

    /// Writes whatever `body` writes as one record.
    pub(crate) fn nested<T>(&mut self, number: u32, body: impl FnOnce(&mut Self) -> T) -> T {
        encode_key(number, WireType::LengthDelimited, &mut self.0);
        let start = self.0.len();
        let outcome = body(self);
        // The length is known only now, so it is appended and then rotated to the front.
        let end = self.0.len();
        encode_varint((end - start) as u64, &mut self.0);
        let prefix = self.0.len() - end;
        self.0[start..].rotate_right(prefix);
        outcome
    }

    pub(crate) fn unframed(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Payload<'a> {
    Integer(i64),
    Double(f64),
    Bytes(&'a [u8]),
    /// No Kubernetes type has one, but an unknown field might.
    Fixed32,
}

/// The records of one message that are not read yet.
pub(crate) struct Records<'a>(pub(crate) &'a [u8]);

impl<'a> Records<'a> {
    pub(crate) fn read(&mut self) -> Result<Option<(u32, Payload<'a>)>, ProtobufError> {
        if self.0.is_empty() {
            return Ok(None);
        }
        self.record().map(Some).ok_or(ProtobufError::Malformed)
    }

    fn record(&mut self) -> Option<(u32, Payload<'a>)> {
        let (number, wire_type) = decode_key(&mut self.0).ok()?;
        let payload = match wire_type {
            WireType::Varint => Payload::Integer(self.integer()?),
            WireType::SixtyFourBit => Payload::Double(f64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?)),
            WireType::LengthDelimited => {
                let length = usize::try_from(self.integer()?).ok()?;
                Payload::Bytes(self.0.split_off(..length)?)
            }
            WireType::ThirtyTwoBit => self.0.split_off(..4).map(|_| Payload::Fixed32)?,
            WireType::StartGroup | WireType::EndGroup => return None,
        };
        Some((number, payload))
    }

    /// A bare integer, as in a packed list.
    pub(crate) fn integer(&mut self) -> Option<i64> {
        decode_varint(&mut self.0).ok().map(u64::cast_signed)
    }

    /// The record that counts for a field that is not repeated.
    pub(crate) fn last(message: &'a [u8], wanted: u32) -> Result<Option<Payload<'a>>, ProtobufError> {
        let (mut records, mut last) = (Records(message), None);
        while let Some((number, payload)) = records.read()? {
            if number == wanted {
                last = Some(payload);
            }
        }
        Ok(last)
    }

    pub(crate) fn last_bytes(message: &'a [u8], number: u32) -> Result<&'a [u8], ProtobufError> {
        match Self::last(message, number)? {
            None => Ok(&[]),
            Some(Payload::Bytes(bytes)) => Ok(bytes),
            Some(_) => Err(ProtobufError::Malformed),
        }
    }

    pub(crate) fn last_integer(message: &[u8], number: u32) -> Result<i64, ProtobufError> {
        match Records::last(message, number)? {
            None => Ok(0),
            Some(Payload::Integer(integer)) => Ok(integer),
            Some(_) => Err(ProtobufError::Malformed),
        }
    }
}
