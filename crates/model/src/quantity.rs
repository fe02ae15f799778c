//! Amounts such as `250m` and `1.5Gi`: exact to a billionth, printed in canonical form.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Text;

const NANO: i128 = 1_000_000_000;
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// Digits past these cannot change a value that is rounded up to a billionth, except by being non-zero.
const SIGNIFICANT_DIGITS: usize = 36;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QuantityFormat {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

/// Compared by amount alone: `1Ki` equals `1024`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    nanos: i128,
    format: QuantityFormat,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'")]
    Syntax,
    #[error("unable to parse quantity's suffix")]
    Suffix,
    #[error("the quantity is too large")]
    Range,
}

impl Quantity {
    pub fn new(units: i64, format: QuantityFormat) -> Self {
        Self { nanos: i128::from(units) * NANO, format }
    }

    pub fn from_millis(millis: i64) -> Self {
        Self { nanos: i128::from(millis) * 1_000_000, format: QuantityFormat::Decimal }
    }

    pub fn nanos(self) -> i128 {
        self.nanos
    }

    /// Thousandths, rounded away from zero.
    pub fn millis(self) -> i64 {
        self.in_steps_of(1_000_000)
    }

    /// Whole units, rounded away from zero.
    pub fn units(self) -> i64 {
        self.in_steps_of(NANO)
    }

    fn in_steps_of(self, step: i128) -> i64 {
        let steps = self.nanos / step + (self.nanos % step).signum();
        steps.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// The precision that lists of resources are stored with.
    pub fn rounded_up_to_millis(self) -> Self {
        let excess = self.nanos % 1_000_000;
        Self { nanos: (self.nanos - excess).saturating_add(excess.signum() * 1_000_000), ..self }
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    pub fn is_negative(self) -> bool {
        self.nanos < 0
    }

    fn with_nanos(self, other: Self, nanos: i128) -> Self {
        Self { nanos, format: if self.is_zero() { other.format } else { self.format } }
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let exponent = suffix.trim_start_matches(|letter| "eEinumkKMGTP".contains(letter));
        if text.is_empty() || !split_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent)).1.is_empty() {
            return Err(QuantityError::Syntax);
        }
        let (format, power_of_two, power_of_ten) = read_suffix(suffix).ok_or(QuantityError::Suffix)?;

        let digits = || whole.bytes().chain(fraction.bytes()).skip_while(|&digit| digit == b'0');
        let kept = if format == QuantityFormat::Binary { 20 } else { SIGNIFICANT_DIGITS };
        let mantissa = digits().take(kept).fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'))
            + i128::from(digits().skip(kept).any(|digit| digit != b'0'));
        let scale = i64::from(power_of_ten) + 9 + digits().skip(kept).count() as i64 - fraction.len() as i64;
        let nanos = scaled(mantissa << power_of_two, scale);
        let nanos = match format {
            QuantityFormat::Binary => nanos.unwrap_or(i128::MAX).min(i128::from(i64::MAX) * NANO),
            _ => nanos.ok_or(QuantityError::Range)?,
        };
        Ok(Self { nanos: if text.starts_with('-') { -nanos } else { nanos }, format })
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The format, and the powers of two and of ten that the suffix multiplies by.
fn read_suffix(suffix: &str) -> Option<(QuantityFormat, usize, i32)> {
    if let Some(place) = DECIMAL_SUFFIXES.iter().position(|&known| known == suffix) {
        Some((QuantityFormat::Decimal, 0, place as i32 * 3 - 9))
    } else if let Some(place) = BINARY_SUFFIXES.iter().position(|&known| known == suffix) {
        Some((QuantityFormat::Binary, place * 10, 0))
    } else {
        Some((QuantityFormat::Exponent, 0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
    }
}

/// `mantissa * 10^scale`, rounded up.
fn scaled(mantissa: i128, scale: i64) -> Option<i128> {
    let power = u32::try_from(scale.unsigned_abs()).ok().and_then(|exponent| 10_i128.checked_pow(exponent));
    match power {
        _ if mantissa == 0 => Some(0),
        _ if scale >= 0 => mantissa.checked_mul(power?),
        Some(power) => Some(mantissa / power + (mantissa % power).signum()),
        None => Some(1),
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// Divides by `base` while that is exact, at most `limit` times.
        fn reduce(mut number: i128, base: i128, limit: usize) -> (i128, usize) {
            let mut steps = 0;
            while steps < limit && number % base == 0 {
                number /= base;
                steps += 1;
            }
            (number, steps)
        }
        if self.is_zero() {
            return f.write_str("0");
        }
        match self.format {
            QuantityFormat::Binary if self.nanos % NANO == 0 && (self.nanos / NANO).abs() >= 1024 => {
                let (number, steps) = reduce(self.nanos / NANO, 1024, BINARY_SUFFIXES.len() - 1);
                write!(f, "{number}{}", BINARY_SUFFIXES[steps])
            }
            QuantityFormat::Exponent => match reduce(self.nanos, 1000, usize::MAX) {
                (number, 3) => write!(f, "{number}"),
                (number, steps) => write!(f, "{number}e{}", steps as i32 * 3 - 9),
            },
            _ => {
                let (number, steps) = reduce(self.nanos, 1000, DECIMAL_SUFFIXES.len() - 1);
                write!(f, "{number}{}", DECIMAL_SUFFIXES[steps])
            }
        }
    }
}

impl std::ops::Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.with_nanos(other, self.nanos.saturating_add(other.nanos))
    }
}

impl std::ops::Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.with_nanos(other, self.nanos.saturating_sub(other.nanos))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// From a string, which is how stored objects hold quantities.
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::world::Chance;

    #[test]
    fn quantities_print_in_canonical_form() {
        for (written, canonical) in [
            ("0.25", "250m"),
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("0.5Ki", "512"),
            ("0.1Ki", "102400m"),
            ("1000", "1k"),
            ("3e9", "3e9"),
            ("12e2", "1200"),
            ("1e-1", "100e-3"),
            ("-1500m", "-1500m"),
            ("0.0000000001", "1n"),
            ("1e-999", "1e-9"),
            ("0Gi", "0"),
            ("100Ei", "9223372036854775807"),
        ] {
            assert_eq!(written.parse::<Quantity>().unwrap().to_string(), canonical, "{written}");
        }
    }

    #[test]
    fn bad_quantities_name_their_fault() {
        for (written, error) in [
            ("", QuantityError::Syntax),
            ("1 Gi", QuantityError::Syntax),
            ("1GB", QuantityError::Syntax),
            ("1K", QuantityError::Suffix),
            ("1e999", QuantityError::Range),
        ] {
            assert_eq!(written.parse::<Quantity>(), Err(error), "{written}");
        }
    }

    #[test]
    fn whatever_parses_survives_printing() {
        let mut chance = Chance::seeded(1);
        let suffixes = ["", "m", "n", "G", "E", "Ki", "Ei", "e5", "e-12", "x"];
        let mut parsed = 0;
        for _ in 0..5000 {
            let digits: String = (0..chance.below(45)).map(|_| b"0001234567899."[chance.below(14)] as char).collect();
            if let Ok(quantity) = format!("{digits}{}", suffixes[chance.below(suffixes.len())]).parse::<Quantity>() {
                assert_eq!(quantity.to_string().parse(), Ok(quantity));
                parsed += 1;
            }
        }
        assert!(parsed > 1000);
    }
}
