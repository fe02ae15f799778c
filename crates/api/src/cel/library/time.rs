//! Timestamps and durations.

use coracle_model::time::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZone};

use super::conversions::unconvertible;
use super::{Arguments, Cost, Failure, Function, Outcome, Val, function};

const SECOND: i64 = 1_000_000_000;
const OF_DATE: &str = "timestamp. > int; timestamp.string > int";
const OF_CLOCK: &str = "timestamp. > int; timestamp.string > int; duration. > int";
const START_OF_YEAR_ONE: i64 = -62_135_596_800;

pub static FUNCTIONS: &[Function] = &[
    function("duration", "string > duration; duration > duration", Cost::ONE, |it| match *it.get(0)? {
        Val::Duration(nanos) => Ok(Val::Duration(nanos)),
        _ => parse_duration(it.text(0)?).map(Val::Duration).ok_or_else(|| unconvertible("google.protobuf.Duration")),
    }),
    function("timestamp", "string > timestamp; int > timestamp; timestamp > timestamp", Cost::ONE, |it| {
        match *it.get(0)? {
            Val::Timestamp(time) => Ok(Val::Timestamp(time)),
            Val::Int(seconds) => in_range(Timestamp::from_second(seconds).ok()),
            _ => {
                in_range(Some(parse_timestamp(it.text(0)?).ok_or_else(|| unconvertible("google.protobuf.Timestamp"))?))
            }
        }
    }),
    function("getFullYear", OF_DATE, Cost::ONE, |it| part(it, DateTime::year)),
    function("getMonth", OF_DATE, Cost::ONE, |it| part(it, |at| at.month() - 1)),
    function("getDate", OF_DATE, Cost::ONE, |it| part(it, DateTime::day)),
    function("getDayOfMonth", OF_DATE, Cost::ONE, |it| part(it, |at| at.day() - 1)),
    function("getDayOfYear", OF_DATE, Cost::ONE, |it| part(it, |at| at.day_of_year() - 1)),
    function("getDayOfWeek", OF_DATE, Cost::ONE, |it| part(it, |at| at.weekday().to_sunday_zero_offset())),
    function("getHours", OF_CLOCK, Cost::ONE, |it| count(it, 3600 * SECOND).or_else(|_| part(it, DateTime::hour))),
    function("getMinutes", OF_CLOCK, Cost::ONE, |it| count(it, 60 * SECOND).or_else(|_| part(it, DateTime::minute))),
    function("getSeconds", OF_CLOCK, Cost::ONE, |it| count(it, SECOND).or_else(|_| part(it, DateTime::second))),
    function("getMilliseconds", OF_CLOCK, Cost::ONE, |it| {
        count(it, SECOND / 1000).or_else(|_| part(it, DateTime::millisecond))
    }),
];

pub fn in_range<'a>(time: Option<Timestamp>) -> Outcome<'a> {
    let time = time.filter(|time| time.as_second() >= START_OF_YEAR_ONE);
    time.map(Val::Timestamp).ok_or_else(|| Failure::other("timestamp overflow"))
}

fn count<'a>(it: Arguments<'_, 'a>, unit: i64) -> Outcome<'a> {
    if let [Val::Duration(nanos)] = it.0 { Ok(Val::Int(nanos / unit)) } else { Err(Failure::NoOverload) }
}

fn part<'a, T: Into<i64>>(it: Arguments<'_, 'a>, read: fn(DateTime) -> T) -> Outcome<'a> {
    let &Val::Timestamp(time) = it.get(0)? else { return Err(Failure::NoOverload) };
    let name = if it.0.len() > 1 { it.text(1)? } else { "UTC" };
    let zone = zone(name).ok_or_else(|| Failure::other(format_args!("unknown time zone {name}")))?;
    Ok(Val::Int(read(zone.to_datetime(time)).into()))
}

/// `Europe/Paris` or `-02:30`.
fn zone(name: &str) -> Option<TimeZone> {
    let Some((hours, minutes)) = name.split_once(':') else {
        return if name == "UTC" { Some(TimeZone::UTC) } else { TimeZone::get(name).ok() };
    };
    let minutes = i32::from(hours.parse::<i8>().ok()?).abs() * 60 + i32::from(minutes.parse::<u8>().ok()?);
    Offset::from_seconds(if name.starts_with('-') { -60 } else { 60 } * minutes).ok().map(TimeZone::fixed)
}

/// RFC 3339, without the other forms of ISO 8601.
pub fn parse_timestamp(text: &str) -> Option<Timestamp> {
    let bytes = text.as_bytes();
    let has_offset = text.ends_with('Z') || bytes.iter().nth_back(2) == Some(&b':');
    text.parse().ok().filter(|_| bytes.get(10) == Some(&b'T') && bytes.get(16) == Some(&b':') && has_offset)
}

/// The start, in UTC, of a day such as `2024-02-29`.
pub fn parse_date(text: &str) -> Option<Timestamp> {
    let date: Date = text.parse().ok().filter(|_| text.len() == 10)?;
    Offset::UTC.to_timestamp(date.into()).ok()
}

/// Nanoseconds, from Go's spelling: `-1h30m`, `1.5s`.
pub fn parse_duration(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    let is_numeric = |letter: char| letter.is_ascii_digit() || letter == '.';
    let mut total: i128 = 0;
    while rest != "0" || rest.len() + 1 < text.len() {
        let (number, after) = rest.split_at(rest.find(|letter| !is_numeric(letter))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1000,
            "ms" => SECOND / 1000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            _ => return None,
        };
        number.parse::<f64>().ok()?;
        let (whole, fraction) = number.split_at(number.find('.').unwrap_or(number.len()));
        total += i128::from(format!("0{whole}").parse::<i64>().ok()?) * i128::from(unit);
        total += (format!("0{fraction}").parse::<f64>().ok()? * unit as f64).round() as i128;
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    (if text.starts_with('-') { -total } else { total }).try_into().ok()
}

/// A schema's `duration` may also be spelled `2d` or `3 weeks`.
pub fn parse_schema_duration(text: &str) -> Option<i64> {
    parse_duration(text).or_else(|| {
        let span: jiff::Span = text.to_lowercase().parse().ok()?;
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.as_nanos().try_into().ok()
    })
}
