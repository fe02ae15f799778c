//! Every function and operator: its signatures, its cost and its work.

pub mod authorizer;
mod conversions;
mod formats;
mod lists;
mod network;
mod operators;
pub mod printf;
mod quantity;
mod semver;
mod strings;
pub mod time;
pub mod url;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::cost::Cost;
use super::eval::{Failure, Outcome};
use super::value::List;
use super::{Type, Val};

/// No function makes a longer string. Making one this long costs all that an expression may.
const MAX_TEXT_BYTES: usize = 10_000_000;

pub struct Function {
    pub name: &'static str,
    /// Separated by `;`. Each is its parameters, `>` and its result, and a `.` after the first makes it the receiver.
    /// `[T]` is a list, `{K:V}` a map and `?T` an optional. `A` and `B` are any type, and `$` each ordered one.
    signatures: &'static str,
    pub cost: Cost,
    /// Fails with [`Failure::NoOverload`] for arguments that no signature takes, which `dyn` lets through.
    pub run: for<'a> fn(Arguments<'_, 'a>) -> Outcome<'a>,
}

const fn function(
    name: &'static str,
    signatures: &'static str,
    cost: Cost,
    run: for<'a> fn(Arguments<'_, 'a>) -> Outcome<'a>,
) -> Function {
    Function { name, signatures, cost, run }
}

pub struct Overload {
    pub function: &'static Function,
    pub has_receiver: bool,
    pub parameters: Vec<Type>,
    pub result: Type,
}

pub fn overloads(name: &str) -> &'static [Overload] {
    static BY_NAME: LazyLock<FxHashMap<&str, Vec<Overload>>> = LazyLock::new(|| {
        let libraries = [
            operators::FUNCTIONS,
            conversions::FUNCTIONS,
            strings::FUNCTIONS,
            lists::FUNCTIONS,
            time::FUNCTIONS,
            quantity::FUNCTIONS,
            url::FUNCTIONS,
            network::FUNCTIONS,
            formats::FUNCTIONS,
            semver::FUNCTIONS,
            authorizer::FUNCTIONS,
        ];
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for function in libraries.into_iter().flatten() {
            by_name.entry(function.name).or_default().extend(function.overloads());
        }
        by_name
    });
    BY_NAME.get(name).map_or(&[], Vec::as_slice)
}

impl Function {
    fn overloads(&'static self) -> impl Iterator<Item = Overload> {
        const ORDERED: [&str; 8] = ["int", "uint", "double", "bool", "duration", "timestamp", "string", "bytes"];
        self.signatures.split(';').filter_map(|signature| signature.split_once('>')).flat_map(
            move |(parameters, result)| {
                ORDERED[..if parameters.contains('$') { ORDERED.len() } else { 1 }].iter().map(move |ordered| {
                    Overload {
                        function: self,
                        has_receiver: parameters.contains('.'),
                        parameters: parameters
                            .split([' ', '.'])
                            .filter(|it| !it.is_empty())
                            .map(|it| parse(it, ordered))
                            .collect(),
                        result: parse(result.trim(), ordered),
                    }
                })
            },
        )
    }
}

fn parse(spelling: &'static str, ordered: &'static str) -> Type {
    if let Some(content) = spelling.strip_prefix('?') {
        return Type::optional(parse(content, ordered));
    } else if let Some(item) = spelling.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return Type::list(parse(item, ordered));
    } else if let Some((key, value)) =
        spelling.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')?.split_once(':'))
    {
        return Type::map(parse(key, ordered), parse(value, ordered));
    }
    match spelling {
        "$" => parse(ordered, ordered),
        "A" => Type::Parameter(0),
        "B" => Type::Parameter(1),
        "dyn" => Type::Dyn,
        "bool" => Type::Bool,
        "int" => Type::Int,
        "uint" => Type::Uint,
        "double" => Type::Double,
        "string" => Type::String,
        "bytes" => Type::Bytes,
        "duration" => Type::Duration,
        "timestamp" => Type::Timestamp,
        "type" => Type::Meta,
        "Quantity" => Type::Opaque("kubernetes.Quantity"),
        opaque => Type::Opaque(opaque),
    }
}

/// A call's values, the receiver first.
#[derive(Clone, Copy)]
pub struct Arguments<'s, 'a>(pub &'s [Val<'a>]);

impl<'s, 'a> Arguments<'s, 'a> {
    fn get(self, place: usize) -> Result<&'s Val<'a>, Failure> {
        self.0.get(place).ok_or(Failure::NoOverload)
    }

    fn text(self, place: usize) -> Result<&'s str, Failure> {
        self.get(place)?.as_str().ok_or(Failure::NoOverload)
    }

    fn int(self, place: usize) -> Result<i64, Failure> {
        if let Val::Int(number) = *self.get(place)? { Ok(number) } else { Err(Failure::NoOverload) }
    }

    /// For a last argument that may be left out.
    fn optional_int(self, place: usize) -> Result<Option<i64>, Failure> {
        (place < self.0.len()).then(|| self.int(place)).transpose()
    }

    fn list(self, place: usize) -> Result<&'s List<'a>, Failure> {
        if let Val::List(list, _) = self.get(place)? { Ok(list) } else { Err(Failure::NoOverload) }
    }
}

fn truth<'a>(holds: bool) -> Outcome<'a> {
    Ok(Val::Bool(holds))
}

fn overflow() -> Failure {
    Failure::other("integer overflow")
}

fn must_fit(text_bytes: usize) -> Result<(), Failure> {
    if text_bytes > MAX_TEXT_BYTES { Err(Failure::TooCostly) } else { Ok(()) }
}
