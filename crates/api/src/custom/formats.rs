//! The formats that a schema can ask of a string.

use std::net::Ipv6Addr;
use std::sync::LazyLock;

use coracle_model::Text;
use jiff::civil::Date;
use regex::Regex;

use crate::validation::addresses;

pub struct Format {
    /// As the schema spells it.
    pub name: Text,
    check: fn(&str) -> bool,
}

/// A check that the whole text matches the pattern.
macro_rules! like {
    ($pattern:expr) => {
        |text: &str| {
            static REGEX: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(concat!("^(?:", $pattern, ")$")).ok());
            REGEX.as_ref().is_some_and(|regex| regex.is_match(text))
        }
    };
}

impl Format {
    /// `None` for a format that is not checked.
    pub fn named(name: &str) -> Option<Self> {
        let check: fn(&str) -> bool = match name.replace('-', "").as_str() {
            "bsonobjectid" => like!("[[:xdigit:]]{24}"),
            "byte" => like!("([[:alnum:]+/]{4})*[[:alnum:]+/]{2}(==|[[:alnum:]+/]=|[[:alnum:]+/]{2})"),
            "cidr" => |text| addresses::parse_cidr(text).is_some(),
            "creditcard" => is_card_number,
            "date" => is_date,
            "datetime" => is_date_time,
            "duration" => is_duration,
            "email" => is_email,
            "hexcolor" => like!("#?([[:xdigit:]]{3}){1,2}"),
            "hostname" => is_hostname,
            "ipv4" => |text| text.contains('.') && addresses::parse_ip(text).is_some(),
            "ipv6" => |text| text.parse::<Ipv6Addr>().is_ok(),
            "isbn" => |text| is_isbn(text, 10) || is_isbn(text, 13),
            "isbn10" => |text| is_isbn(text, 10),
            "isbn13" => |text| is_isbn(text, 13),
            "mac" => is_hardware_address,
            // Upstream knows the formats of names, but checks them only from its next release.
            "password" | "k8slongname" | "k8sshortname" => |_| true,
            "rgbcolor" => is_rgb_color,
            "ssn" => like!("[0-9]{3}[- ][0-9]{2}[- ][0-9]{4}"),
            "uri" => like!(
                r"\*|/[^[:cntrl:]]*|[[:alpha:]][[:alnum:]+.-]*:(//([^ /?@]*@)?(\[[^ /?]*\]|[^ /?:[:cntrl:]]*)(:[0-9]*)?([/?#][^[:cntrl:]]*)?|/?([^/[:cntrl:]][^[:cntrl:]]*)?)"
            ),
            "uuid" => |text| uuid_marks(text).is_some(),
            "uuid3" => |text| matches!(uuid_marks(text), Some((3, _))),
            "uuid4" => |text| matches!(uuid_marks(text), Some((4, 8..=11))),
            "uuid5" => |text| matches!(uuid_marks(text), Some((5, 8..=11))),
            _ => return None,
        };
        Some(Self { name: name.into(), check })
    }

    pub fn admits(&self, text: &str) -> bool {
        (self.check)(text)
    }
}

fn is_date(text: &str) -> bool {
    like!("[0-9]{4}-[0-9]{2}-[0-9]{2}")(text) && text.parse::<Date>().is_ok()
}

fn is_date_time(text: &str) -> bool {
    let is_time = like!("([01][0-9]|2[0-3])(:[0-5][0-9]){2}(.[0-9]+)?([Zz]|[+-][0-9]{2}:[0-9]{2})");
    text.split_once(['T', 't']).is_some_and(|(date, time)| is_date(date) && is_time(time))
}

/// As Go writes one, or any text with a count of a known unit in it, such as `3 days`.
fn is_duration(text: &str) -> bool {
    like!(r"[-+]?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)([nuµμm]?s|m|h))+)")(text)
        || like!(r"(?is).*[0-9]\s*(([nuµm]?s|m|hr?|d|wk?)([^a-zµ].*)?|(nano|micro|milli|sec|min|hour|day|week).*)")(
            text,
        )
}

/// An address, alone or in angle brackets after a name.
fn is_email(text: &str) -> bool {
    let named = text.trim().strip_suffix('>').and_then(|text| text.rsplit_once('<'));
    let is_words = like!(r#"[^\s()<>\[\]:;@\\,."]+(\.[^\s()<>\[\]:;@\\,."]+)*"#);
    let parts = named.map_or(text.trim(), |(_, address)| address).rsplit_once('@');
    parts.is_some_and(|(user, domain)| (is_words(user) || like!(r#""[^"]+""#)(user)) && is_words(domain))
}

fn is_hostname(text: &str) -> bool {
    let is_single = like!(r"[0-9\p{S}\p{L}]-?[0-9\p{S}\p{L}]*");
    let is_dotted = like!(r"([0-9\p{S}\p{L}]([-0-9\p{S}\p{L}]*[0-9\p{S}\p{L}])?\.)+\p{L}{2,}");
    text.len() <= 255 && text.split('.').all(|label| label.len() <= 63) && (is_single(text) || is_dotted(text))
}

fn is_hardware_address(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        let is_group = |group: &str| group.len() == width && group.bytes().all(|byte| byte.is_ascii_hexdigit());
        text.split(separator).all(is_group) && matches!(text.split(separator).count() * width / 2, 6 | 8 | 20)
    })
}

fn is_rgb_color(text: &str) -> bool {
    let is_level = |level: &str| level.trim().parse::<u8>().is_ok_and(|number| number.to_string() == level.trim());
    let levels = text.strip_prefix("rgb(").and_then(|text| text.strip_suffix(')'));
    levels.is_some_and(|levels| levels.split(',').count() == 3 && levels.split(',').all(is_level))
}

/// The digits of a UUID that give its version and its variant.
fn uuid_marks(text: &str) -> Option<(u32, u32)> {
    let digit = |place| text.chars().filter_map(|digit| digit.to_digit(16)).nth(place);
    digit(12).zip(digit(16)).filter(|_| like!("[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}")(text))
}

fn is_isbn(text: &str, length: usize) -> bool {
    let signs = text.chars().filter(|&sign| sign != '-' && !sign.is_ascii_whitespace()).zip(1..);
    let digit =
        |(sign, place): (char, u32)| sign.to_digit(10).or((sign == 'X' && (place, length) == (10, 10)).then_some(10));
    let digits = signs.map(digit).collect::<Option<Vec<_>>>().filter(|digits| digits.len() == length);
    digits.is_some_and(|digits| match length {
        10 => digits.iter().zip(1..).map(|(digit, weight)| digit * weight).sum::<u32>() % 11 == 0,
        _ => digits.iter().zip([1, 3].iter().cycle()).map(|(digit, weight)| digit * weight).sum::<u32>() % 10 == 0,
    })
}

/// A number of one of the large issuers, with a right check digit.
fn is_card_number(text: &str) -> bool {
    let number: String = text.chars().filter(char::is_ascii_digit).collect();
    let has_issuer = match number.len() {
        13 => number.starts_with('4'),
        14 => like!("3(0[0-5]|[68]).*")(&number),
        15 => like!("(3[47]|2131|1800).*")(&number),
        16 => like!("(4|5[1-5]|6011|65|35).*")(&number),
        _ => false,
    };
    let weighted =
        number.bytes().rev().zip([1, 2].iter().cycle()).map(|(digit, weight)| u32::from(digit - b'0') * weight);
    has_issuer && weighted.map(|product| product / 10 + product % 10).sum::<u32>() % 10 == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_tells_good_from_bad() {
        for (name, good, bad) in [
            ("bsonobjectid", "507f1f77bcf86cd799439011", "507f"),
            ("byte", "YWI=", "YWI"),
            ("cidr", "10.0.0.0/8", "10.0.0.0"),
            ("creditcard", "4111-1111-1111-1111", "4111-1111-1111-1112"),
            ("date", "2024-02-29", "2026-02-29"),
            ("date-time", "2026-01-01T10:00:00.5+01:00", "2026-01-01 10:00:00"),
            ("duration", "3 days", "soon"),
            ("email", "Ann <ann@example.com>", "ann"),
            ("hexcolor", "#fa0", "#fa00"),
            ("hostname", "www.example.com", "a_b"),
            ("ipv4", "10.0.0.1", "::1"),
            ("ipv6", "::1", "10.0.0.1"),
            ("isbn10", "0-8044-2957-X", "0-8044-2957-1"),
            ("isbn13", "978-0321751041", "978-0321751042"),
            ("mac", "00:00:5e:00:53:01", "00:00:5e:00:53"),
            ("rgbcolor", "rgb(0, 128, 255)", "rgb(0,0,256)"),
            ("ssn", "123-45-6789", "123456789"),
            ("uri", "https://example.com/a?b", "example.com"),
            ("uri", "https://user:word@[::1]:80#a", "https://example.com:port/"),
            ("uuid4", "348a4204-a02b-46be-b144-5d14ed458b80", "348a4204-a02b-36be-b144-5d14ed458b80"),
        ] {
            let format = Format::named(name).unwrap();
            assert!(format.admits(good) && !format.admits(bad), "{name}");
        }
    }
}
