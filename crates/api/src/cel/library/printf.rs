//! Values as text: `string()`, and the clauses of `format`.

use std::fmt::Write;

use super::{Failure, List, Type, Val, must_fit};

const MAX_PRECISION: usize = 1000;

enum Piece<'t> {
    Text(&'t str),
    Clause { verb: char, precision: usize },
}

fn pieces(mut template: &str) -> Result<Vec<Piece<'_>>, String> {
    let mut pieces = Vec::new();
    while let Some((text, clause)) = template.split_once('%') {
        pieces.push(Piece::Text(text));
        let (precision, rest) = match clause.strip_prefix('.') {
            Some(rest) => rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count()),
            None => ("6", clause),
        };
        let precision = precision.parse().ok().filter(|&digits| digits <= MAX_PRECISION);
        let mut rest = rest.chars();
        pieces.push(match (rest.next(), precision) {
            (Some('%'), _) => Piece::Text("%"),
            (Some(verb @ ('s' | 'd' | 'f' | 'e' | 'b' | 'x' | 'X' | 'o')), Some(precision)) => {
                Piece::Clause { verb, precision }
            }
            (Some(verb), Some(_)) => {
                return Err(format!("could not parse formatting clause: unrecognized formatting clause \"{verb}\""));
            }
            (Some(_), None) => {
                return Err("could not parse formatting clause: error while parsing precision".to_owned());
            }
            (None, _) => return Err("unexpected end of string".to_owned()),
        });
        template = rest.as_str();
    }
    pieces.push(Piece::Text(template));
    Ok(pieces)
}

/// Refuses a template that cannot take arguments of these types.
pub fn check(template: &str, arguments: &[&Type]) -> Result<(), String> {
    let mut used = 0;
    for piece in pieces(template)? {
        let Piece::Clause { verb, .. } = piece else { continue };
        let given = arguments.get(used).ok_or_else(|| format!("index {used} out of range"))?.to_string();
        if verb != 's' && given != "dyn" && !accepted(verb).1.contains(&given.as_str()) {
            return Err(unsuited(verb, &given));
        }
        used += 1;
    }
    match arguments.len() {
        given if given > used => {
            Err(format!("too many arguments supplied to string.format (expected {used}, got {given})"))
        }
        _ => Ok(()),
    }
}

/// A clause's rule in words, and the types that it takes.
fn accepted(verb: char) -> (&'static str, &'static [&'static str]) {
    match verb {
        'd' => ("decimal clause can only be used on integers", &["int", "uint"]),
        'o' => ("octal clause can only be used on integers", &["int", "uint"]),
        'f' => ("fixed-point clause can only be used on doubles", &["double", "string"]),
        'e' => ("scientific clause can only be used on doubles", &["double", "string"]),
        'b' => ("only integers and bools can be formatted as binary", &["int", "uint", "bool"]),
        _ => ("only integers, byte buffers, and strings can be formatted as hex", &["int", "uint", "string", "bytes"]),
    }
}

fn unsuited(verb: char, given: &str) -> String {
    format!("error during formatting: {}, was given {given}", accepted(verb).0)
}

pub fn format(template: &str, arguments: &List) -> Result<String, Failure> {
    let (mut out, mut used) = (String::new(), 0);
    for piece in pieces(template).map_err(Failure::Other)? {
        match piece {
            Piece::Text(text) => out.push_str(text),
            Piece::Clause { verb, precision } => {
                let argument =
                    arguments.get(used).ok_or_else(|| Failure::other(format_args!("index {used} out of range")))?;
                out.push_str(&clause(verb, precision, &argument)?);
                must_fit(out.len())?;
                used += 1;
            }
        }
    }
    Ok(out)
}

fn clause(verb: char, precision: usize, value: &Val) -> Result<String, Failure> {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let (sign, magnitude) =
        value.whole().map_or(("", 0), |whole| (if whole < 0 { "-" } else { "" }, whole.unsigned_abs()));
    let text = match (verb, value) {
        ('s', _) => show(value)?,
        ('d', Val::Int(_) | Val::Uint(_)) => format!("{sign}{magnitude}"),
        ('o', Val::Int(_) | Val::Uint(_)) => format!("{sign}{magnitude:o}"),
        ('b', Val::Int(_) | Val::Uint(_)) => format!("{sign}{magnitude:b}"),
        ('x' | 'X', Val::Int(_) | Val::Uint(_)) => format!("{sign}{magnitude:x}"),
        ('b', &Val::Bool(holds)) => u8::from(holds).to_string(),
        ('x' | 'X', Val::String(text)) => hex(text.as_bytes()),
        ('x' | 'X', Val::Bytes(bytes)) => hex(bytes),
        ('f', Val::Double(real)) => with_thousands(&format!("{real:.precision$}")),
        ('e', Val::Double(real)) => with_signed_exponent(&format!("{real:.precision$e}")),
        _ => return Err(Failure::Other(unsuited(verb, value.type_name()))),
    };
    Ok(if verb == 'X' { text.to_ascii_uppercase() } else { text })
}

fn with_thousands(number: &str) -> String {
    let (mut grouped, first_digit) = (number.to_owned(), usize::from(number.starts_with('-')));
    for place in (first_digit + 1..=number.find('.').unwrap_or(number.len())).rev().step_by(3).skip(1) {
        grouped.insert(place, ',');
    }
    grouped
}

/// `1e6` as `1e+06`.
fn with_signed_exponent(number: &str) -> String {
    let parts = number.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
    parts.map_or_else(|| number.to_owned(), |(digits, exponent)| format!("{digits}e{exponent:+03}"))
}

pub fn show(value: &Val) -> Result<String, Failure> {
    Ok(match value {
        Val::Null => "null".to_owned(),
        Val::Bool(holds) => holds.to_string(),
        Val::Int(number) => number.to_string(),
        Val::Uint(number) => number.to_string(),
        Val::Double(real) if real.is_infinite() => format!("{real:+}").replace('i', "I"),
        Val::Double(real) if *real == 0.0 || (1e-4..1e6).contains(&real.abs()) => real.to_string(),
        Val::Double(real) => with_signed_exponent(&format!("{real:e}")),
        Val::String(text) => text.to_string(),
        Val::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Val::Duration(nanos) => format!("{}s", *nanos as f64 / 1e9),
        Val::Timestamp(time) => time.to_string(),
        Val::Type(name) => (*name).to_owned(),
        Val::Ip(ip) => ip.to_string(),
        Val::Cidr(network) => network.to_string(),
        Val::List(list, _) => format!("[{}]", listed(list.iter().map(|item| as_literal(&item)))?),
        Val::Map(map) => {
            format!(
                "{{{}}}",
                listed(map.iter().map(|(key, value)| Ok(format!("{}:{}", as_literal(&key)?, as_literal(&value)?))))?
            )
        }
        _ => return Err(Failure::NoOverload),
    })
}

fn listed(parts: impl Iterator<Item = Result<String, Failure>>) -> Result<String, Failure> {
    let mut out = String::new();
    for part in parts {
        let _ = write!(out, "{}{}", if out.is_empty() { "" } else { ", " }, part?);
        must_fit(out.len())?;
    }
    Ok(out)
}

/// How a value is shown inside a list or a map.
fn as_literal(value: &Val) -> Result<String, Failure> {
    let text = show(value)?;
    Ok(match value {
        Val::Double(real) => format!("{real:.6}"),
        Val::String(_) => quoted(&text),
        Val::Bytes(_) => format!("b{}", quoted(&text)),
        Val::Duration(_) => format!("duration({text:?})"),
        Val::Timestamp(_) => format!("timestamp({text:?})"),
        _ => text,
    })
}

pub fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for letter in text.chars() {
        match "\x07\x08\x0c\n\r\t\x0b\\\"".chars().zip("abfnrtv\\\"".chars()).find(|&(raw, _)| raw == letter) {
            Some((_, escape)) => out.extend(['\\', escape]),
            None => out.push(letter),
        }
    }
    out + "\""
}
