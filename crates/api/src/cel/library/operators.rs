//! Arithmetic, comparison, membership and size.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use ::cel::common::ast::operators::*;
use jiff::SignedDuration;

use super::{Arguments, Cost, Failure, Function, Outcome, Val, function, overflow, time, truth};
use crate::cel::shape::Identity;
use crate::cel::value::List;

const NUMBERS: &str = "int int > int; uint uint > uint; double double > double";
const SCALARS: &str = "bool bool > bool; duration duration > bool; timestamp timestamp > bool; \
    int int > bool; int uint > bool; int double > bool; uint int > bool; uint uint > bool; uint double > bool; \
    double int > bool; double uint > bool; double double > bool";
const TEXTS: &str = "string string > bool; bytes bytes > bool";
const SIZED: &str =
    "string > int; bytes > int; [A] > int; {A:B} > int; string. > int; bytes. > int; [A]. > int; {A:B}. > int";

pub static FUNCTIONS: &[Function] = &[
    function(EQUALS, "A A > bool", Cost::Compare, |it| truth(it.get(0)? == it.get(1)?)),
    function(NOT_EQUALS, "A A > bool", Cost::Compare, |it| truth(it.get(0)? != it.get(1)?)),
    function(LESS, TEXTS, Cost::Compare, |it| order(it, Ordering::is_lt)),
    function(LESS, SCALARS, Cost::ONE, |it| order(it, Ordering::is_lt)),
    function(LESS_EQUALS, TEXTS, Cost::Compare, |it| order(it, Ordering::is_le)),
    function(LESS_EQUALS, SCALARS, Cost::ONE, |it| order(it, Ordering::is_le)),
    function(GREATER, TEXTS, Cost::Compare, |it| order(it, Ordering::is_gt)),
    function(GREATER, SCALARS, Cost::ONE, |it| order(it, Ordering::is_gt)),
    function(GREATER_EQUALS, TEXTS, Cost::Compare, |it| order(it, Ordering::is_ge)),
    function(GREATER_EQUALS, SCALARS, Cost::ONE, |it| order(it, Ordering::is_ge)),
    function(LOGICAL_NOT, "bool > bool", Cost::ONE, |it| match it.0 {
        [Val::Bool(holds)] => truth(!holds),
        _ => Err(Failure::NoOverload),
    }),
    function(NEGATE, "int > int; double > double", Cost::ONE, |it| match it.0 {
        [Val::Double(number)] => Ok(Val::Double(-number)),
        _ => it.int(0)?.checked_neg().map(Val::Int).ok_or_else(overflow),
    }),
    function(ADD, NUMBERS, Cost::ONE, add),
    function(
        ADD,
        "duration duration > duration; timestamp duration > timestamp; duration timestamp > timestamp",
        Cost::ONE,
        add,
    ),
    function(ADD, "string string > string; bytes bytes > bytes", Cost::Concatenate, |it| match it.0 {
        [Val::Bytes(a), Val::Bytes(b)] => Ok(Val::Bytes([&**a, b].concat().into())),
        _ => Ok(Val::text([it.text(0)?, it.text(1)?].concat())),
    }),
    function(ADD, "[A] [A] > [A]", Cost::Append, append),
    function(SUBSTRACT, NUMBERS, Cost::ONE, subtract),
    function(
        SUBSTRACT,
        "duration duration > duration; timestamp duration > timestamp; timestamp timestamp > duration",
        Cost::ONE,
        subtract,
    ),
    function(MULTIPLY, NUMBERS, Cost::ONE, |it| arithmetic(it, i128::checked_mul, |a, b| a * b)),
    function(DIVIDE, NUMBERS, Cost::ONE, |it| match it.get(1)?.whole() {
        Some(0) => Err(Failure::other("division by zero")),
        _ => arithmetic(it, i128::checked_div, |a, b| a / b),
    }),
    function(MODULO, "int int > int; uint uint > uint", Cost::ONE, |it| match it.get(1)?.whole() {
        Some(0) => Err(Failure::other("modulus by zero")),
        Some(_) => arithmetic(it, i128::checked_rem, |a, b| a % b),
        None => Err(Failure::NoOverload),
    }),
    function(IN, "A [A] > bool", Cost::Membership, |it| truth(it.list(1)?.contains(it.get(0)?))),
    function(IN, "A {A:B} > bool", Cost::ONE, |it| match it.0 {
        [key, Val::Map(map)] => truth(map.get(key).is_some()),
        _ => Err(Failure::NoOverload),
    }),
    function("size", SIZED, Cost::ONE, |it| {
        Ok(Val::Int(match it.get(0)? {
            Val::Bytes(bytes) => bytes.len(),
            Val::List(list, _) => list.len(),
            Val::Map(map) => map.len(),
            _ => it.text(0)?.chars().count(),
        } as i64))
    }),
];

fn order<'a>(it: Arguments<'_, 'a>, holds: fn(Ordering) -> bool) -> Outcome<'a> {
    match it.get(0)?.compare(it.get(1)?) {
        Some(order) => truth(holds(order)),
        None if it.0.iter().any(|side| matches!(side, Val::Double(real) if real.is_nan())) => {
            Err(Failure::other("NaN values cannot be ordered"))
        }
        None => Err(Failure::NoOverload),
    }
}

fn arithmetic<'a>(
    it: Arguments<'_, 'a>,
    whole: fn(i128, i128) -> Option<i128>,
    real: fn(f64, f64) -> f64,
) -> Outcome<'a> {
    match *it.0 {
        [Val::Double(a), Val::Double(b)] => Ok(Val::Double(real(a, b))),
        [Val::Int(a), Val::Int(b)] => {
            whole(a.into(), b.into()).and_then(|it| it.try_into().ok()).map(Val::Int).ok_or_else(overflow)
        }
        [Val::Uint(a), Val::Uint(b)] => whole(a.into(), b.into())
            .and_then(|it| it.try_into().ok())
            .map(Val::Uint)
            .ok_or_else(|| Failure::other("unsigned integer overflow")),
        _ => Err(Failure::NoOverload),
    }
}

pub fn add<'a>(it: Arguments<'_, 'a>) -> Outcome<'a> {
    match *it.0 {
        [Val::Duration(a), Val::Duration(b)] => a.checked_add(b).map(Val::Duration).ok_or_else(overflow),
        [Val::Timestamp(at), Val::Duration(by)] | [Val::Duration(by), Val::Timestamp(at)] => {
            time::in_range(at.checked_add(SignedDuration::from_nanos(by)).ok())
        }
        _ => arithmetic(it, i128::checked_add, |a, b| a + b),
    }
}

fn subtract<'a>(it: Arguments<'_, 'a>) -> Outcome<'a> {
    match *it.0 {
        [Val::Duration(a), Val::Duration(b)] => a.checked_sub(b).map(Val::Duration).ok_or_else(overflow),
        [Val::Timestamp(at), Val::Duration(by)] => time::in_range(at.checked_sub(SignedDuration::from_nanos(by)).ok()),
        [Val::Timestamp(a), Val::Timestamp(b)] => {
            (a.as_nanosecond() - b.as_nanosecond()).try_into().map(Val::Duration).map_err(|_| overflow())
        }
        _ => arithmetic(it, i128::checked_sub, |a, b| a - b),
    }
}

/// Added to a set or a keyed list, an item takes the place of its counterpart.
fn append<'a>(it: Arguments<'_, 'a>) -> Outcome<'a> {
    let [Val::List(left, identity), Val::List(right, _)] = it.0 else { return Err(Failure::NoOverload) };
    if matches!(identity, Identity::Position) {
        return Ok(left.iter().chain(right.iter()).collect());
    }
    let (mut items, mut places) = (Vec::new(), BTreeMap::new());
    for item in left.iter().chain(right.iter()) {
        let place = *places.entry(item.identity(identity)).or_insert(items.len());
        match items.get_mut(place) {
            Some(counterpart) => *counterpart = item,
            None => items.push(item),
        }
    }
    Ok(Val::List(List::Built(items.into()), identity))
}
