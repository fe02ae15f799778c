//! Checks single values, and gives those with several spellings their canonical one.

use std::{borrow::Cow, fmt::Write as _, io};

use base64::{
    DecodeError, Engine as _, alphabet,
    engine::{GeneralPurpose, GeneralPurposeConfig, general_purpose::STANDARD},
    read::DecoderReader,
};
use jiff::{Timestamp, civil::DateTime};
use serde_json::{Map, Value};

use super::{Mismatch, Shape, mismatch::Path};
use crate::{Quantity, time};

/// Like Go's decoder, this ignores the spare bits of the last character.
const LENIENT_BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));

/// Conforms a value that has no parts to visit. Null becomes the shape's zero.
pub(super) fn conform(shape: &Shape, value: &mut Value, path: &Path) -> Result<(), Mismatch> {
    let fits_int32 = |number: &serde_json::Number| number.as_i64().is_some_and(|number| i32::try_from(number).is_ok());
    let replacement = match (shape, &*value) {
        (Shape::Opaque(_), _) | (Shape::String | Shape::IntOrString, Value::String(_)) => Ok(None),
        (Shape::Bool, Value::Bool(_)) => Ok(None),
        (Shape::Int32 | Shape::IntOrString, Value::Number(number)) if fits_int32(number) => Ok(None),
        (Shape::Int64, Value::Number(number)) if number.is_i64() => Ok(None),
        (Shape::Double, Value::Number(number)) => Ok(number.as_f64().and_then(whole_number)),
        (Shape::Bytes, Value::String(text)) => base64(text),
        (Shape::Time, Value::String(text)) => timestamp(text, false),
        (Shape::MicroTime, Value::String(text)) => timestamp(text, true),
        (_, Value::Null) => Ok(Some(zero(shape))),
        (Shape::Quantity, Value::String(text)) => quantity(text.trim(), text),
        (Shape::Quantity, other) => quantity(&other.to_string(), ""),
        _ => return Err(path.wrong_type(value, shape)),
    };
    if let Some(replacement) = replacement.map_err(|reason| path.malformed(reason))? {
        *value = replacement;
    }
    Ok(())
}

/// The canonical value if it differs from the given one, or why there is none.
type Respelling = Result<Option<Value>, String>;

fn zero(shape: &Shape) -> Value {
    match shape {
        Shape::Bytes => "".into(),
        Shape::Quantity => "0".into(),
        Shape::IntOrString => 0.into(),
        Shape::Map(_) => Map::new().into(),
        _ => shape.implied_default().unwrap_or_default(),
    }
}

/// Go prints a whole float without a fraction.
fn whole_number(number: f64) -> Option<Value> {
    (number.fract() == 0.0 && number.abs() < i64::MAX as f64).then(|| (number as i64).into())
}

fn base64(text: &str) -> Respelling {
    if io::copy(&mut DecoderReader::new(text.as_bytes(), &STANDARD), &mut io::sink()).is_ok() {
        return Ok(None);
    }
    let joined = text.replace(['\r', '\n'], "");
    let bytes = LENIENT_BASE64.decode(&joined).map_err(|error| {
        let offset = match error {
            DecodeError::InvalidByte(offset, _) => offset,
            _ => joined.len() / 4 * 4,
        };
        format!("illegal base64 data at input byte {offset}")
    })?;
    Ok(Some(STANDARD.encode(bytes).into()))
}

fn quantity(text: &str, spelling: &str) -> Respelling {
    /// Accepts only the text that it holds.
    struct Expect<'a>(&'a str);
    impl std::fmt::Write for Expect<'_> {
        fn write_str(&mut self, piece: &str) -> std::fmt::Result {
            self.0 = self.0.strip_prefix(piece).ok_or(std::fmt::Error)?;
            Ok(())
        }
    }
    let quantity = text.parse::<Quantity>().map_err(|error| error.to_string())?;
    let mut rest = Expect(spelling);
    let is_canonical = write!(rest, "{quantity}").is_ok() && rest.0.is_empty();
    Ok((!is_canonical).then(|| quantity.to_string().into()))
}

fn timestamp(text: &str, micro: bool) -> Respelling {
    let layout = if micro { "2006-01-02T15:04:05.000000Z07:00" } else { "2006-01-02T15:04:05Z07:00" };
    let invalid = || format!("parsing time {text:?} as {layout:?}: cannot parse it");
    // jiff reads many forms of ISO 8601 that Go's layouts refuse.
    let rest = strip_pattern(text, if micro { "9999-99-99T99:59:59.999999" } else { "9999-99-99T99:59:59" });
    let rest = rest.ok_or_else(invalid)?;
    let canonical = match text.strip_suffix('Z') {
        // Read as a civil time, since a timestamp cannot hold the popular last day of the year 9999.
        Some(civil) if rest == "Z" => civil.parse::<DateTime>().map(|_| Cow::Borrowed(text)).ok(),
        _ => {
            let fraction = rest.strip_prefix(['.', ',']).filter(|_| !micro);
            let zone = fraction.map_or(rest, |digits| digits.trim_start_matches(|digit: char| digit.is_ascii_digit()));
            let offset = zone.strip_prefix(['+', '-']).and_then(|offset| strip_pattern(offset, "29:59"));
            let parsed = text.parse::<Timestamp>().ok().filter(|_| zone == "Z" || offset == Some(""));
            parsed.map(if micro { time::format_micro } else { time::format }).map(Cow::Owned)
        }
    };
    Ok(match canonical.ok_or_else(invalid)? {
        zero if matches!(&*zero, "0001-01-01T00:00:00Z" | "0001-01-01T00:00:00.000000Z") => Some(Value::Null),
        Cow::Owned(respelled) => Some(respelled.into()),
        Cow::Borrowed(_) => None,
    })
}

/// What follows `pattern` in `text`. A digit in the pattern stands for any digit up to it.
fn strip_pattern<'a>(text: &'a str, pattern: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(pattern.len())?;
    let fits = |(byte, wanted): (u8, u8)| byte == wanted || wanted.is_ascii_digit() && (b'0'..wanted).contains(&byte);
    start.bytes().zip(pattern.bytes()).all(fits).then_some(rest)
}
