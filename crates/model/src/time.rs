//! Timestamps and durations as Kubernetes writes them.

use std::time::Duration;

pub use jiff::Timestamp;

/// RFC 3339 in whole seconds.
pub fn format(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// RFC 3339 in microseconds, as in leases.
pub fn format_micro(time: Timestamp) -> String {
    format!("{time:.6}")
}

/// `time + duration`, or the end of time.
pub fn after(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// `time + seconds`, for the counts of seconds that objects carry. Negative counts go back.
pub fn after_seconds(time: Timestamp, seconds: i64) -> Timestamp {
    let limit = if seconds < 0 { Timestamp::MIN } else { Timestamp::MAX };
    time.checked_add(jiff::SignedDuration::from_secs(seconds)).unwrap_or(limit)
}

/// Zero where `later` is the earlier one.
pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration: write it like 10s, 5m or 1h30m")]
pub struct InvalidDuration(String);

/// Reads a duration that is not negative, such as `0`, `1.5s` or `1h30m`.
pub fn parse_duration(text: &str) -> Result<Duration, InvalidDuration> {
    if text == "0" { Ok(Duration::ZERO) } else { jiff::fmt::friendly::SpanParser::new().parse_unsigned_duration(text) }
        .map_err(|_| InvalidDuration(text.to_owned()))
}

/// The two or three significant figures of kubectl's AGE column.
pub fn age(since: Timestamp, now: Timestamp) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    const YEAR: i64 = 365 * DAY;
    type Unit = (i64, char);
    /// Below this age, print this unit and perhaps a smaller one.
    const RANGES: [(i64, Unit, Option<Unit>); 9] = [
        (2 * MINUTE, (1, 's'), None),
        (10 * MINUTE, (MINUTE, 'm'), Some((1, 's'))),
        (3 * HOUR, (MINUTE, 'm'), None),
        (8 * HOUR, (HOUR, 'h'), Some((MINUTE, 'm'))),
        (2 * DAY, (HOUR, 'h'), None),
        (8 * DAY, (DAY, 'd'), Some((HOUR, 'h'))),
        (2 * YEAR, (DAY, 'd'), None),
        (8 * YEAR, (YEAR, 'y'), Some((DAY, 'd'))),
        (i64::MAX, (YEAR, 'y'), None),
    ];
    let seconds = now.duration_since(since).as_secs();
    // One second in the future is clock skew.
    let range = RANGES.iter().find(|(limit, ..)| (-1..*limit).contains(&seconds));
    let Some(&(_, (size, unit), smaller)) = range else { return "<invalid>".to_owned() };
    let count = seconds.max(0) / size;
    match smaller.map(|(small, unit)| (seconds % size / small, unit)) {
        Some((rest @ 1.., small_unit)) => format!("{count}{unit}{rest}{small_unit}"),
        _ => format!("{count}{unit}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_cut_not_rounded() {
        let time: Timestamp = "2025-01-02T03:04:05.9999999+01:00".parse().unwrap();
        assert_eq!(format(time), "2025-01-02T02:04:05Z");
        assert_eq!(format_micro(time), "2025-01-02T02:04:05.999999Z");
    }

    #[test]
    fn durations_read_as_in_go() {
        for (text, millis) in [("0", 0), ("0s", 0), ("1.5s", 1500), ("1h30m", 5_400_000), ("250ms", 250)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
        }
        for text in ["", "10", "-1s", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn ages_keep_two_or_three_figures() {
        let start = Timestamp::UNIX_EPOCH;
        for (seconds, text) in [
            (-2, "<invalid>"),
            (-1, "0s"),
            (119, "119s"),
            (120, "2m"),
            (125, "2m5s"),
            (11_000, "3h3m"),
            (900_000, "10d"),
        ] {
            assert_eq!(age(start, after_seconds(start, seconds)), text);
        }
    }
}
