//! `$(NAME)` and `$$`.

use crate::pod_files::ConfigError;

/// The bytes that one container's variables may still take. A few that each double the last would fill any memory.
pub struct Room(usize);

impl Default for Room {
    /// Linux gives a process 6 MiB at most, and a value is counted both when it is expanded and when it is set.
    fn default() -> Self {
        Self(16 << 20)
    }
}

impl Room {
    pub fn take(&mut self, bytes: usize) -> Result<(), ConfigError> {
        self.0 = self.0.checked_sub(bytes).ok_or(ConfigError::TooLarge)?;
        Ok(())
    }
}

/// A reference to an unknown name stays as it is, and what a name stands for is not expanded again.
pub fn expand<'a>(
    mut text: &str,
    room: &mut Room,
    mut value_of: impl FnMut(&str) -> Option<&'a str>,
) -> Result<String, ConfigError> {
    let mut expanded = String::new();
    // Saves a search to the end for each `$(` that is never closed.
    let unclosed = text.rsplit(')').next().map_or(0, str::len);
    while let Some((before, after)) = text.split_once('$') {
        expanded.push_str(before);
        let reference = after.strip_prefix('(').filter(|rest| rest.len() > unclosed);
        text = if let Some((name, rest)) = reference.and_then(|rest| rest.split_once(')')) {
            match value_of(name) {
                Some(value) => room.take(value.len()).map(|()| expanded.push_str(value))?,
                None => expanded.extend(["$(", name, ")"]),
            }
            rest
        } else {
            expanded.push('$');
            after.strip_prefix('$').unwrap_or(after)
        };
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_references_to_known_names_are_replaced() {
        let value_of =
            |name: &str| [("A", "1"), ("REF", "$(A)"), ("NONE", "")].iter().find(|it| it.0 == name).map(|it| it.1);
        for (text, expanded) in [
            ("$(A)-é$(A)$(NONE)", "1-é1"),
            ("$(REF)", "$(A)"),
            ("$(B) $() $A ${A} $é $", "$(B) $() $A ${A} $é $"),
            ("$$(A) $$$(A) $$$$(A) $$", "$(A) $1 $$(A) $"),
            ("$(A$(A))", "$(A$(A))"),
            ("$(B$$)", "$(B$$)"),
            ("$(A) $(A $$", "1 $(A $"),
        ] {
            assert_eq!(expand(text, &mut Room::default(), value_of).unwrap(), expanded, "{text}");
        }
    }
}
