//! Spans of time as people read them.

use std::time::Duration;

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_has_at_most_two_units() {
        let shown = [0, 12, 1_000, 1_550, 340_000, 600_000, 45_310_000].map(|ms| duration(Duration::from_millis(ms)));
        assert_eq!(shown, ["0s", "12ms", "1s", "1.5s", "5m40s", "10m", "12h35m"]);
    }
}
