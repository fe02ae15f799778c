//! Conversions between the basic types, and into and out of optionals.

use std::rc::Rc;

use super::{Arguments, Cost, Failure, Function, Outcome, Val, function, overflow, printf, truth};

const PRINTABLE: &str = "string > string; bool > string; int > string; uint > string; double > string; \
    duration > string; timestamp > string; IP > string; CIDR > string";

pub static FUNCTIONS: &[Function] = &[
    function("dyn", "A > dyn", Cost::ONE, |it| it.get(0).cloned()),
    function("type", "A > type", Cost::ONE, |it| Ok(Val::Type(it.get(0)?.type_name()))),
    function(
        "int",
        "int > int; uint > int; double > int; string > int; duration > int; timestamp > int",
        Cost::ONE,
        |it| match *it.get(0)? {
            Val::Duration(nanos) => Ok(Val::Int(nanos)),
            Val::Timestamp(time) => Ok(Val::Int(time.as_second())),
            Val::String(ref text) => text.parse().map(Val::Int).map_err(|_| unconvertible("int")),
            ref number => truncated(number)?.and_then(|whole| whole.try_into().ok()).map(Val::Int).ok_or_else(overflow),
        },
    ),
    function("uint", "int > uint; uint > uint; double > uint; string > uint", Cost::ONE, |it| match it.get(0)? {
        Val::String(text) => text.parse().map(Val::Uint).map_err(|_| unconvertible("uint")),
        number => {
            let whole = truncated(number)?.and_then(|whole| whole.try_into().ok());
            whole.map(Val::Uint).ok_or_else(|| Failure::other("unsigned integer overflow"))
        }
    }),
    function("double", "int > double; uint > double; double > double; string > double", Cost::ONE, |it| {
        match it.get(0)? {
            Val::String(text) => text.parse().map(Val::Double).map_err(|_| unconvertible("double")),
            real @ Val::Double(_) => Ok(real.clone()),
            number => number.whole().map(|whole| Val::Double(whole as f64)).ok_or(Failure::NoOverload),
        }
    }),
    function("bool", "bool > bool; string > bool", Cost::ONE, |it| match it.get(0)? {
        &Val::Bool(holds) => truth(holds),
        _ => match it.text(0)? {
            "1" | "t" | "T" | "true" | "TRUE" | "True" => truth(true),
            "0" | "f" | "F" | "false" | "FALSE" | "False" => truth(false),
            _ => Err(unconvertible("bool")),
        },
    }),
    function("string", "bytes > string", Cost::COPY, |it| match it.0 {
        [Val::Bytes(bytes)] => str::from_utf8(bytes)
            .map(Val::text)
            .map_err(|_| Failure::other("invalid UTF-8 in bytes, cannot convert to string")),
        _ => Err(Failure::NoOverload),
    }),
    function("string", PRINTABLE, Cost::ONE, |it| match it.get(0)? {
        Val::List(..) | Val::Map(_) | Val::Null => Err(Failure::NoOverload),
        text @ Val::String(_) => Ok(text.clone()),
        scalar => printf::show(scalar).map(Val::text),
    }),
    function("bytes", "string > bytes", Cost::Convert { growth: 4 }, |it| {
        Ok(Val::Bytes(it.text(0)?.as_bytes().into()))
    }),
    function("bytes", "bytes > bytes", Cost::ONE, |it| match it.0 {
        [bytes @ Val::Bytes(_)] => Ok(bytes.clone()),
        _ => Err(Failure::NoOverload),
    }),
    function("optional.of", "A > ?A", Cost::ONE, |it| Ok(Val::optional(Some(it.get(0)?.clone())))),
    function("optional.ofNonZeroValue", "A > ?A", Cost::ONE, |it| {
        Ok(Val::optional(it.0.iter().find(|value| !is_zero(value)).cloned()))
    }),
    function("optional.none", " > ?A", Cost::ONE, |_| Ok(Val::Optional(None))),
    function("hasValue", "?A. > bool", Cost::ONE, |it| truth(content(it.get(0)?)?.is_some())),
    function("value", "?A. > A", Cost::ONE, |it| {
        content(it.get(0)?)?.ok_or_else(|| Failure::other("optional.none() dereference"))
    }),
    function("optional.unwrap", "[?A] > [A]", Cost::ONE, present),
    function("unwrapOpt", "[?A]. > [A]", Cost::ONE, present),
];

/// For a string that does not spell a value of the type `target`.
pub fn unconvertible(target: &str) -> Failure {
    Failure::other(format_args!("type conversion error from 'string' to '{target}'"))
}

fn truncated(number: &Val) -> Result<Option<i128>, Failure> {
    match *number {
        Val::Double(real) => Ok(real.is_finite().then_some(real as i128)),
        _ => number.whole().map(Some).ok_or(Failure::NoOverload),
    }
}

fn is_zero(value: &Val) -> bool {
    match value {
        Val::Null | Val::Bool(false) | Val::Int(0) | Val::Uint(0) | Val::Double(0.0) | Val::Duration(0) => true,
        _ => crate::cel::cost::Size::of(value).max == 0,
    }
}

fn content<'a>(optional: &Val<'a>) -> Result<Option<Val<'a>>, Failure> {
    if let Val::Optional(content) = optional {
        Ok(content.clone().map(Rc::unwrap_or_clone))
    } else {
        Err(Failure::NoOverload)
    }
}

fn present<'a>(it: Arguments<'_, 'a>) -> Outcome<'a> {
    it.list(0)?.iter().filter_map(|optional| content(&optional).transpose()).collect()
}
