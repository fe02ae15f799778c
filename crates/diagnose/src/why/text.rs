//! An explanation for people.

use std::collections::BTreeMap;
use std::fmt;

use super::{Explanation, Finding, Symptom, prose};

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = self.subject.as_ref().map_or_else(|| format!("cluster {}", self.cluster), ToString::to_string);
        let headline = match self.findings.len() {
            0 if self.is_conclusive => format!("Nothing is wrong with {subject}."),
            0 => format!("Too little of {subject} was seen to call it healthy."),
            causes => format!("{}: {}", prose::capitalized(&subject), prose::count(causes, "cause")),
        };
        line(f, 0, &headline)?;
        self.findings.iter().try_for_each(|finding| write!(f, "\n{finding}"))?;
        if !self.notes.is_empty() {
            writeln!(f)?;
        }
        self.notes.iter().try_for_each(|note| line(f, 0, note))?;
        let mut unchecked = BTreeMap::<String, Vec<&str>>::new();
        self.unchecked.iter().for_each(|gap| unchecked.entry(gap.cause.to_string()).or_default().push(&gap.kind));
        if !unchecked.is_empty() {
            writeln!(f, "\nCould not check:")?;
        }
        unchecked.iter().try_for_each(|(cause, kinds)| line(f, 2, &format!("{}: {cause}", kinds.join(", "))))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = if self.field.is_empty() { String::new() } else { format!(", {}", self.field) };
        line(f, 0, &format!("{}: {}{field}", self.reason, self.object))?;
        line(f, 2, &format!("{}.", prose::capitalized(self.message.trim_end_matches('.'))))?;
        self.details.iter().try_for_each(|detail| line(f, 2, &format!("- {detail}")))?;
        let mut alike = BTreeMap::<_, Vec<String>>::new();
        for Symptom { object, message } in &self.symptoms {
            let name = object.to_string().split_off(object.kind.len() + 1);
            alike.entry((object.kind == "Pod", &object.kind, message)).or_default().push(name);
        }
        let mut symptoms = Vec::from_iter(
            alike.iter().map(|((_, kind, message), names)| format!("{kind} {}: {message}", prose::some_of(names))),
        );
        prose::shorten(&mut symptoms, 8);
        writeln!(f, "  Affects:")?;
        symptoms.iter().try_for_each(|symptom| line(f, 4, symptom))?;
        for fix in &self.fixes {
            let mark = if fix.checked { "Fix (checked)" } else { "Advice (not checked)" };
            line(f, 2, &format!("{mark}: {}", fix.summary))?;
            fix.commands.iter().try_for_each(|command| line(f, 6, command))?;
        }
        Ok(())
    }
}

/// Text from a cluster must not steer the terminal.
fn line(f: &mut fmt::Formatter<'_>, indent: usize, text: &str) -> fmt::Result {
    writeln!(f, "{:indent$}{}", "", text.replace(char::is_control, " "))
}
