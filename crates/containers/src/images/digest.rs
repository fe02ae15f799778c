//! SHA-256 digests, which name and verify every part of an image.

use std::fmt;
use std::io::{self, Read};
use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::invalid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        let mut context = Context::new(&SHA256);
        context.update(bytes);
        Self::finish(context)
    }

    fn finish(context: Context) -> Self {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(context.finish().as_ref());
        Self(bytes)
    }

    pub fn hex(self) -> String {
        self.0.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// 96 bits in 16 characters: too many to forge, and few enough for a mount's options.
    pub fn short(self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(&self.0[..12])
    }

    pub fn must_be(self, expected: Self) -> io::Result<()> {
        if self == expected { Ok(()) } else { Err(invalid(format!("unexpected digest {self}, expected {expected}"))) }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.hex())
    }
}

impl FromStr for Digest {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        let parse = || {
            let digits = text.strip_prefix("sha256:")?.chars().map(|sign| sign.to_digit(16));
            let digits = digits.collect::<Option<Vec<_>>>().filter(|digits| digits.len() == 64)?;
            Some(Self(std::array::from_fn(|at| (digits[2 * at] * 16 + digits[2 * at + 1]) as u8)))
        };
        parse().ok_or_else(|| invalid(format!("{text:?} is not a SHA-256 digest")))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

/// Digests what is read through it, and fails past a limit.
pub struct Measured<R> {
    source: R,
    context: Context,
    size: u64,
    limit: u64,
}

impl<R: Read> Measured<R> {
    pub fn new(source: R, limit: u64) -> Self {
        Self { source, context: Context::new(&SHA256), size: 0, limit }
    }

    /// Reads to the end first.
    pub fn finish(mut self) -> io::Result<Digest> {
        io::copy(&mut self, &mut io::sink())?;
        Ok(Digest::finish(self.context))
    }
}

impl<R: Read> Read for Measured<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.context.update(&buffer[..count]);
        self.size += count as u64;
        if self.size > self.limit {
            return Err(invalid(format!("it is larger than {} bytes", self.limit)));
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_sha256_digest_is_read() {
        let text = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        assert_eq!(text.parse::<Digest>().unwrap(), Digest::of(b"abc"));
        assert_eq!(Digest::of(b"abc").to_string(), text);
        for text in ["", &text[..70], &text.replace("256", "512"), &text.replace("ba", ".."), &text.replace("ba", "é")]
        {
            assert!(text.parse::<Digest>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_endless_source_ends_at_the_limit() {
        assert_eq!(Measured::new(&b"abc"[..], 3).finish().unwrap(), Digest::of(b"abc"));
        assert_eq!(Measured::new(io::repeat(0), 3).finish().unwrap_err().to_string(), "it is larger than 3 bytes");
    }
}
