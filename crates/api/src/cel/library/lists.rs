//! Order, sums and searches over lists, and lists as sets.

use std::cmp::Ordering;

use super::{Arguments, Cost, Failure, Function, List, Outcome, Val, function, operators, truth};

const TWO_LISTS: &str = "[A] [A] > bool";

pub static FUNCTIONS: &[Function] = &[
    function("isSorted", "[$]. > bool", Cost::Scan, |it| {
        truth(it.list(0)?.iter().is_sorted_by(|a, b| a.compare(b) != Some(Ordering::Greater)))
    }),
    function("min", "[$]. > $", Cost::Scan, |it| extreme(it, "min", Ordering::Less)),
    function("max", "[$]. > $", Cost::Scan, |it| extreme(it, "max", Ordering::Greater)),
    function("sum", "[int]. > int", Cost::Scan, |it| sum(it, Val::Int(0))),
    function("sum", "[uint]. > uint", Cost::Scan, |it| sum(it, Val::Uint(0))),
    function("sum", "[double]. > double", Cost::Scan, |it| sum(it, Val::Double(0.0))),
    function("sum", "[duration]. > duration", Cost::Scan, |it| sum(it, Val::Duration(0))),
    function("indexOf", "[A].A > int", Cost::Scan, |it| Ok(Val::Int(places(it)?.next().unwrap_or(-1)))),
    function("lastIndexOf", "[A].A > int", Cost::Scan, |it| Ok(Val::Int(places(it)?.last().unwrap_or(-1)))),
    function("first", "[A]. > ?A", Cost::ONE, |it| Ok(Val::optional(it.list(0)?.get(0)))),
    function("last", "[A]. > ?A", Cost::ONE, |it| {
        Ok(Val::optional(it.list(0)?.get(it.list(0)?.len().saturating_sub(1))))
    }),
    function("sets.contains", TWO_LISTS, Cost::Pairs(1), |it| truth(covers(it.list(0)?, it.list(1)?))),
    function("sets.equivalent", TWO_LISTS, Cost::Pairs(2), |it| {
        truth(covers(it.list(0)?, it.list(1)?) && covers(it.list(1)?, it.list(0)?))
    }),
    function("sets.intersects", TWO_LISTS, Cost::Pairs(1), |it| {
        let other = it.list(1)?;
        truth(it.list(0)?.iter().any(|item| other.contains(&item)))
    }),
];

fn extreme<'a>(it: Arguments<'_, 'a>, name: &str, better: Ordering) -> Outcome<'a> {
    let best = it.list(0)?.iter().reduce(|best, item| if item.compare(&best) == Some(better) { item } else { best });
    best.ok_or_else(|| Failure::other(format_args!("{name} called on empty list")))
}

fn sum<'a>(it: Arguments<'_, 'a>, zero: Val<'a>) -> Outcome<'a> {
    it.list(0)?.iter().try_fold(zero, |sum, item| operators::add(Arguments(&[sum, item])))
}

fn places<'s>(it: Arguments<'s, '_>) -> Result<impl Iterator<Item = i64>, Failure> {
    let wanted = it.get(1)?;
    Ok((0..).zip(it.list(0)?.iter()).filter(move |(_, item)| item == wanted).map(|(place, _)| place))
}

fn covers<'a>(list: &List<'a>, part: &List<'a>) -> bool {
    part.iter().all(|item| list.contains(&item))
}
