//! Semantic versions.

use std::cmp::Ordering;

use ::semver::Version;

use super::{Arguments, Cost, Failure, Function, Val, function, truth};

pub static FUNCTIONS: &[Function] = &[
    function("semver", "string > Semver; string bool > Semver", Cost::READ, |it| {
        Ok(Val::Semver(parse(it)?.map_err(Failure::other)?.into()))
    }),
    function("isSemver", "string > bool; string bool > bool", Cost::READ, |it| truth(parse(it)?.is_ok())),
    function("major", "Semver. > int", Cost::ONE, |it| Ok(Val::Int(version(it, 0)?.major as i64))),
    function("minor", "Semver. > int", Cost::ONE, |it| Ok(Val::Int(version(it, 0)?.minor as i64))),
    function("patch", "Semver. > int", Cost::ONE, |it| Ok(Val::Int(version(it, 0)?.patch as i64))),
    function("isGreaterThan", "Semver.Semver > bool", Cost::ONE, |it| truth(order(it)?.is_gt())),
    function("isLessThan", "Semver.Semver > bool", Cost::ONE, |it| truth(order(it)?.is_lt())),
    function("compareTo", "Semver.Semver > int", Cost::ONE, |it| Ok(Val::Int(order(it)? as i64))),
];

fn version<'s>(it: Arguments<'s, '_>, place: usize) -> Result<&'s Version, Failure> {
    if let Val::Semver(version) = it.get(place)? { Ok(version) } else { Err(Failure::NoOverload) }
}

fn order(it: Arguments) -> Result<Ordering, Failure> {
    Ok(version(it, 0)?.cmp_precedence(version(it, 1)?))
}

/// If the second argument is true, a leading `v`, leading zeros and missing numbers are forgiven.
fn parse(it: Arguments) -> Result<Result<Version, ::semver::Error>, Failure> {
    let text = it.text(0)?;
    if !matches!(it.0, [_, Val::Bool(true)]) {
        return Ok(text.parse());
    }
    let mut parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(without_leading_zeros).collect();
    parts.resize(3, "0");
    Ok(parts.join(".").parse())
}

fn without_leading_zeros(mut part: &str) -> &str {
    while let Some(rest) = part.strip_prefix('0').filter(|rest| rest.starts_with(|next: char| next.is_ascii_digit())) {
        part = rest;
    }
    part
}
