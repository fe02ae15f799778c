//! A Go program's flags. Each is taken as it is acted on, so that what is left can be warned of by name.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Result, anyhow};

pub struct Flags(BTreeMap<String, Vec<String>>);

impl Flags {
    /// Neither server takes arguments, so a word after a bare flag is its value.
    pub fn parse(words: &[String]) -> Result<Self> {
        let mut flags = BTreeMap::<_, Vec<_>>::new();
        // envtest's templates leave empty words.
        let mut words = words.iter().filter(|word| !word.is_empty()).peekable();
        while let Some(word) = words.next() {
            let flag = word.strip_prefix('-').ok_or_else(|| anyhow!("{word:?} is not a flag"))?.trim_start_matches('-');
            let (name, value) = flag
                .split_once('=')
                .unwrap_or_else(|| (flag, words.next_if(|it| !it.starts_with('-')).map_or("true", String::as_str)));
            flags.entry(name.replace('_', "-")).or_default().push(value.to_owned());
        }
        Ok(Self(flags))
    }

    /// The values of a flag that may be repeated, as they were given.
    pub fn each(&mut self, name: &str) -> Vec<String> {
        self.0.remove(name).unwrap_or_default()
    }

    /// The last value, unless it is empty.
    pub fn text(&mut self, name: &str) -> Option<String> {
        self.each(name).pop().filter(|value| !value.is_empty())
    }

    /// Every value, also of those that commas separate.
    pub fn list(&mut self, name: &str) -> Vec<String> {
        let values = self.each(name).join(",");
        values.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    pub fn value<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>> {
        self.text(name).map(|text| text.parse().map_err(|error| invalid(name, &text, error))).transpose()
    }

    pub fn switch(&mut self, name: &str) -> Result<Option<bool>> {
        self.text(name).map(|text| truth(name, &text)).transpose()
    }

    /// Those that have not been taken.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn warning(self) -> Option<String> {
        let names = Vec::from_iter(self.names().map(|name| format!("--{name}")));
        (!names.is_empty()).then(|| format!("these flags have no effect: {}", names.join(", ")))
    }
}

pub fn truth(flag: &str, text: &str) -> Result<bool> {
    match text.to_lowercase().as_str() {
        "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        _ => Err(invalid(flag, text, "must be true or false")),
    }
}

pub fn invalid(flag: &str, value: &str, cause: impl Display) -> anyhow::Error {
    anyhow!("--{flag} {value}: {cause}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_read_and_what_is_not_taken_is_named() {
        let words = ["--a=1,2", "", "--a", "3", "-v", "4", "--on", "--b_c=x=y", "--b-c=z=", "--rest", "--more=1"];
        let mut flags = Flags::parse(&words.map(String::from)).unwrap();
        assert_eq!(flags.list("a"), ["1", "2", "3"]);
        assert_eq!((flags.value("v").unwrap(), flags.switch("on").unwrap()), (Some(4), Some(true)));
        assert_eq!(flags.text("b-c").unwrap(), "z=");
        assert_eq!(flags.warning().unwrap(), "these flags have no effect: --more, --rest");
        assert!(Flags::parse(&["--a=1", "b"].map(String::from)).is_err());
    }
}
