//! The names that steps bind with `as`, and later steps write as `$name`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::flaw::{Flaw, Within};
use crate::words;

#[derive(Default)]
pub struct Bindings(BTreeMap<String, String>);

impl Bindings {
    pub fn bind(&mut self, name: &str, value: String) -> Result<(), Flaw> {
        if name.is_empty() || leading_name(name) != name {
            return Err(Flaw::at("as", "a name has letters and digits, and starts with a small letter"));
        }
        self.0.insert(name.to_owned(), value);
        Ok(())
    }

    /// Replaces the names in all the text of `value`, but not in its keys.
    pub fn fill(&self, value: &mut Value) -> Result<(), Flaw> {
        match value {
            Value::String(text) if text.contains('$') => self.expand(text).map(|filled| *text = filled),
            Value::Array(items) => items.iter_mut().enumerate().try_for_each(|(index, it)| self.fill(it).within(index)),
            Value::Object(members) => members.iter_mut().try_for_each(|(key, it)| self.fill(it).within(key)),
            _ => Ok(()),
        }
    }

    fn expand(&self, text: &str) -> Result<String, Flaw> {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            filled += before;
            let name = leading_name(after);
            let (value, length) = match self.0.get(name) {
                Some(value) => (value.as_str(), name.len()),
                None if !name.is_empty() => return Err(self.unbound(name)),
                None => ("$", usize::from(after.strip_prefix('$').is_some_and(|it| !leading_name(it).is_empty()))),
            };
            filled += value;
            rest = after.split_at(length).1;
        }
        Ok(filled + rest)
    }

    fn unbound(&self, name: &str) -> Flaw {
        Flaw::new(match words::nearest(name, self.0.keys().map(String::as_str)) {
            Some(nearest) => format!("no earlier step has `as: {name}`: did you mean ${nearest}?"),
            None => format!("no earlier step has `as: {name}`. For the text itself, write $${name}"),
        })
    }
}

fn leading_name(text: &str) -> &str {
    let name = text.split(|it: char| !it.is_ascii_alphanumeric()).next().unwrap_or_default();
    if name.starts_with(|it: char| it.is_ascii_lowercase()) { name } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dollar_before_a_small_letter_names_something() {
        let mut bindings = Bindings::default();
        bindings.bind("node", "a-1".to_owned()).unwrap();
        let filled = bindings.expand("node/$node-x $$node $HOME $(POD) $$(POD) ^é$").unwrap();
        assert_eq!(filled, "node/a-1-x $node $HOME $(POD) $$(POD) ^é$");
        assert!(bindings.expand("$nod").unwrap_err().message.ends_with("did you mean $node?"));
        assert!(bindings.bind("my-node", String::new()).is_err());
    }
}
