//! Times as people read them, and as test frameworks write them.

use std::time::Duration;

use jiff::{Timestamp, civil::DateTime, tz::Offset};

/// At most two units: `12ms`, `1.5s`, `5m40s`, `12h35m`.
pub fn duration(span: Duration) -> String {
    let (seconds, milliseconds) = (span.as_secs(), span.subsec_millis());
    let pair = |large: u64, unit: &str, small: u64, small_unit: &str| match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit}{small}{small_unit}"),
    };
    match seconds {
        0 if milliseconds == 0 => "0s".to_owned(),
        0 => format!("{milliseconds}ms"),
        1..60 if milliseconds < 100 => format!("{seconds}s"),
        1..60 => format!("{seconds}.{}s", milliseconds / 100),
        60..3600 => pair(seconds / 60, "m", seconds % 60, "s"),
        _ => pair(seconds / 3600, "h", seconds / 60 % 60, "m"),
    }
}

/// Seconds in any locale's notation, a clock reading such as `00:01:02.5`, or a span such as `1m2s`.
pub(crate) fn parse_span(text: &str) -> Option<Duration> {
    let mut text: String = text.chars().filter(|character| !character.is_whitespace()).collect();
    if let Some((whole, fraction)) = text.rsplit_once([',', '.']) {
        text = format!("{}.{fraction}", whole.replace([',', '.'], ""));
    }
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text.parse::<jiff::SignedDuration>().ok()?.try_into().ok(),
    }
}

/// ISO 8601, taken as UTC if it names no zone, or seconds since 1970.
pub(crate) fn parse_moment(text: &str) -> Option<Timestamp> {
    let text = text.trim();
    let since_1970 = || Timestamp::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(text.parse().ok()?).ok()?).ok();
    let without_zone = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    text.parse().ok().or_else(since_1970).or_else(without_zone)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_has_at_most_two_units() {
        let shown = [0, 12, 1_000, 1_550, 340_000, 600_000, 45_310_000].map(|ms| duration(Duration::from_millis(ms)));
        assert_eq!(shown, ["0s", "12ms", "1s", "1.5s", "5m40s", "10m", "12h35m"]);
    }

    #[test]
    fn a_span_may_be_written_in_many_ways() {
        for text in ["1234.5", " 1,234.5 ", "1.234,5", "1234,500", "1 234,5", "1.2345e3", "1234.5s", "00:20:34.5"] {
            assert_eq!(parse_span(text), Some(Duration::from_millis(1_234_500)), "{text}");
        }
        for text in ["", "NaN", "-1", "1e999", "soon"] {
            assert_eq!(parse_span(text), None, "{text}");
        }
    }

    #[test]
    fn a_moment_without_a_zone_is_in_utc() {
        for text in ["2024-05-13T18:47:05", "2024-05-13 18:47:05", "2024-05-13T20:47:05+02:00", "1715626025"] {
            assert_eq!(parse_moment(text), "2024-05-13T18:47:05Z".parse().ok(), "{text}");
        }
    }
}
