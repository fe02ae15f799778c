//! Seeded random streams. They are for decisions and identifiers, never for keys or tokens.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

pub struct Chance(ChaCha8Rng);

impl Chance {
    pub fn seeded(seed: u64) -> Self {
        Self(ChaCha8Rng::from_seed(expand(seed)))
    }

    pub(super) fn stream(seed: [u8; 32], name: &str) -> Self {
        let mut generator = ChaCha8Rng::from_seed(seed);
        // FNV-1a, because the hash must be the same in every build.
        let hash = name
            .bytes()
            .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        generator.set_stream(hash);
        Self(generator)
    }

    /// A number in `0..bound`, or 0 where that is empty.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound.max(1))
    }

    pub fn bytes<const N: usize>(&mut self) -> [u8; N] {
        self.0.random()
    }

    pub fn uid(&mut self) -> String {
        uuid::Builder::from_random_bytes(self.bytes()).into_uuid().to_string()
    }

    /// The five characters that follow a `generateName`. They have no vowels, so they spell no words.
    pub fn name_suffix(&mut self) -> String {
        const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        (0..5).map(|_| char::from(ALPHABET[self.below(ALPHABET.len())])).collect()
    }
}

pub(super) fn expand(seed: u64) -> [u8; 32] {
    ChaCha8Rng::seed_from_u64(seed).random()
}

#[expect(clippy::disallowed_methods, reason = "the one draw from the operating system")]
pub(super) fn system_seed() -> [u8; 32] {
    rand::random()
}
