//! A mistake in a scenario, and the way to it from the part that was being read.

use std::fmt::Display;

#[derive(Debug)]
pub struct Flaw {
    /// Such as `assert[1].match.status`.
    pub path: String,
    pub message: String,
}

impl Flaw {
    pub fn new(message: impl Display) -> Self {
        Self { path: String::new(), message: message.to_string() }
    }

    pub fn at(key: impl Display, message: impl Display) -> Self {
        Self::new(message).within(key)
    }
}

pub trait Within {
    /// As it is seen from one level further out, where `key` is a name, an index or nothing.
    fn within(self, key: impl Display) -> Self;
}

impl Within for Flaw {
    fn within(self, key: impl Display) -> Self {
        let key = key.to_string();
        let path = match key.parse::<usize>() {
            Ok(index) => format!("[{index}]"),
            Err(_) => key,
        };
        let dot = if path.is_empty() || self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        Self { path: format!("{path}{dot}{}", self.path), ..self }
    }
}

impl Within for Vec<Flaw> {
    fn within(self, key: impl Display) -> Self {
        self.into_iter().map(|flaw| flaw.within(&key)).collect()
    }
}

impl<T> Within for Result<T, Flaw> {
    fn within(self, key: impl Display) -> Self {
        self.map_err(|flaw| flaw.within(key))
    }
}
