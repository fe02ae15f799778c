//! Searching, cutting and joining strings. Positions count characters.

use std::borrow::Cow;

use regex::Regex;

use super::{Arguments, Cost, Failure, Function, Outcome, Val, function, must_fit, printf, truth};
use crate::custom::pattern::Pattern;

const READ_ARGUMENT: Cost = Cost::Read { argument: 1, times: 1 };
const SEARCH: &str = "string.string > int; string.string int > int";

pub static FUNCTIONS: &[Function] = &[
    function("contains", "string.string > bool", Cost::Substring, |it| truth(it.text(0)?.contains(it.text(1)?))),
    function("startsWith", "string.string > bool", READ_ARGUMENT, |it| truth(it.text(0)?.starts_with(it.text(1)?))),
    function("endsWith", "string.string > bool", READ_ARGUMENT, |it| truth(it.text(0)?.ends_with(it.text(1)?))),
    function("matches", "string.string > bool", Cost::Match, |it| truth(regex(it)?.is_match(it.text(0)?))),
    function("matches", "string string > bool", Cost::ONE, |it| truth(regex(it)?.is_match(it.text(0)?))),
    function("find", "string.string > string", Cost::Match, |it| {
        Ok(Val::text(regex(it)?.find(it.text(0)?).map_or("", |found| found.as_str())))
    }),
    function("findAll", "string.string > [string]; string.string int > [string]", Cost::Match, |it| {
        Ok(regex(it)?.find_iter(it.text(0)?).take(limit(it, 2)?).map(|found| Val::text(found.as_str())).collect())
    }),
    function("charAt", "string.int > string", Cost::ONE, |it| {
        let text = it.text(0)?;
        Ok(Val::text(text[offset(text, it.int(1)?)?..].chars().take(1).collect::<String>()))
    }),
    function("indexOf", SEARCH, Cost::READ, |it| {
        let (text, wanted) = (it.text(0)?, it.text(1)?);
        let start = search_offset(it)?.unwrap_or(Some(0));
        Ok(position(text, start.and_then(|start| Some(start + text[start..].find(wanted)?))))
    }),
    function("lastIndexOf", SEARCH, Cost::READ, |it| {
        let (text, wanted) = (it.text(0)?, it.text(1)?);
        let last_start = search_offset(it)?.unwrap_or(Some(text.len()));
        Ok(position(
            text,
            last_start.and_then(|start| text[..text.floor_char_boundary(start + wanted.len())].rfind(wanted)),
        ))
    }),
    function("lowerAscii", "string. > string", Cost::COPY, |it| Ok(Val::text(it.text(0)?.to_ascii_lowercase()))),
    function("upperAscii", "string. > string", Cost::COPY, |it| Ok(Val::text(it.text(0)?.to_ascii_uppercase()))),
    function("trim", "string. > string", Cost::COPY, |it| Ok(Val::text(it.text(0)?.trim()))),
    function("substring", "string.int > string; string.int int > string", Cost::COPY, substring),
    function("replace", "string.string string > string; string.string string int > string", Cost::Replace, |it| {
        let (text, old, new, most) = (it.text(0)?, it.text(1)?, it.text(2)?, limit(it, 3)?);
        must_fit(text.matches(old).take(most).count().saturating_mul(new.len()))?;
        Ok(Val::text(text.replacen(old, new, most)))
    }),
    function("split", "string.string > [string]; string.string int > [string]", Cost::Split, split),
    function("join", "[string]. > string; [string].string > string", Cost::Join, join),
    function("strings.quote", "string > string", Cost::Convert { growth: 2 }, |it| {
        Ok(Val::text(printf::quoted(it.text(0)?)))
    }),
    function("format", "string.[dyn] > string", Cost::READ, |it| {
        printf::format(it.text(0)?, it.list(1)?).map(Val::text)
    }),
];

fn regex<'a>(it: Arguments<'_, 'a>) -> Result<Cow<'a, Regex>, Failure> {
    let compiled = match *it.get(1)? {
        Val::Pattern(literal) => literal.regex().map(Cow::Borrowed),
        _ => Pattern::new(it.text(1)?).regex().cloned().map(Cow::Owned),
    };
    compiled.ok_or_else(|| {
        let fault = it.text(1).ok().and_then(Pattern::fault);
        Failure::other(format_args!("error parsing regexp: {}", fault.as_deref().unwrap_or("expression too large")))
    })
}

/// A count that is absent or negative is no limit.
fn limit(it: Arguments, place: usize) -> Result<usize, Failure> {
    Ok(it.optional_int(place)?.and_then(|most| most.try_into().ok()).unwrap_or(usize::MAX))
}

/// The byte at which a character starts. The end counts as one.
fn offset(text: &str, position: i64) -> Result<usize, Failure> {
    let mut starts = text.char_indices().map(|(start, _)| start).chain([text.len()]);
    let found = position.try_into().ok().and_then(|position| starts.nth(position));
    found.ok_or_else(|| Failure::other(format_args!("index out of range: {position}")))
}

/// Where a search starts, if the call says. Past the end it finds nothing.
fn search_offset(it: Arguments) -> Result<Option<Option<usize>>, Failure> {
    let Some(position) = it.optional_int(2)? else { return Ok(None) };
    match offset(it.text(0)?, position) {
        Err(failure) if position < 0 => Err(failure),
        start => Ok(Some(start.ok())),
    }
}

fn position<'a>(text: &str, offset: Option<usize>) -> Val<'a> {
    Val::Int(offset.map_or(-1, |offset| text[..offset].chars().count() as i64))
}

fn substring<'a>(it: Arguments<'_, 'a>) -> Outcome<'a> {
    let (text, start) = (it.text(0)?, it.int(1)?);
    match it.optional_int(2)? {
        Some(end) if start > end => {
            Err(Failure::other(format_args!("invalid substring range. start: {start}, end: {end}")))
        }
        Some(end) => Ok(Val::text(&text[offset(text, start)?..offset(text, end)?])),
        None => Ok(Val::text(&text[offset(text, start)?..])),
    }
}

fn split<'a>(it: Arguments<'_, 'a>) -> Outcome<'a> {
    let (text, separator, most) = (it.text(0)?, it.text(1)?, limit(it, 2)?);
    if !separator.is_empty() {
        return Ok(text.splitn(most, separator).map(Val::text).collect());
    }
    let starts = text.char_indices().map(|(start, _)| start).take(most);
    Ok(starts
        .clone()
        .zip(starts.skip(1).chain([text.len()]))
        .map(|(start, end)| Val::text(&text[start..end]))
        .collect())
}

fn join<'a>(it: Arguments<'_, 'a>) -> Outcome<'a> {
    let (separator, mut joined) = (if it.0.len() > 1 { it.text(1)? } else { "" }, String::new());
    for (place, item) in it.list(0)?.iter().enumerate() {
        joined.extend([if place > 0 { separator } else { "" }, item.as_str().ok_or(Failure::NoOverload)?]);
        must_fit(joined.len())?;
    }
    Ok(Val::text(joined))
}
