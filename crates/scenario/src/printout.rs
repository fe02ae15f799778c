//! A failure, for a terminal.

use std::fmt::{self, Display};

use coracle_report::{StepOutcome, Test, duration};

const CAUSES_SHOWN: usize = 3;

/// Shows nothing of a test that has not failed.
pub struct Printout<'a>(pub &'a Test);

impl Display for Printout<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(failure) = self.0.outcome.failure() else { return Ok(()) };
        writeln!(f, "FAILED: {}", printable(&self.0.name))?;
        let mut entry = |label: &str, text: &str| {
            let margin = format!("\n{:1$}", "", if label.is_empty() { 2 } else { 11 });
            let label = if label.is_empty() { String::new() } else { format!("{label:9}") };
            writeln!(f, "  {label}{}", printable(text).replace('\n', &margin))
        };
        let place = failure.place.as_deref().unwrap_or(&self.0.suite);
        match self.0.steps.iter().find(|step| step.outcome == StepOutcome::Failed) {
            Some(step) => {
                entry("step", &format!("{place}, at {}: {}", duration(step.at.unwrap_or_default()), step.text))?
            }
            None => entry("step", &format!("{place}: the cluster"))?,
        }
        entry("", &failure.message)?;
        for cause in failure.causes.iter().take(CAUSES_SHOWN) {
            entry("cause", format!("{}\n{}", cause.summary, cause.detail).trim_end())?;
            cause.fixes.first().map_or(Ok(()), |fix| entry("fix", fix))?;
        }
        if failure.causes.len() > CAUSES_SHOWN {
            entry("cause", &format!("and {} more, which --report shows", failure.causes.len() - CAUSES_SHOWN))?;
        }
        failure.rerun.as_ref().map_or(Ok(()), |rerun| entry("rerun", rerun))
    }
}

/// Text from objects must not drive the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|it: char| it.is_control() && it != '\n', "\u{fffd}")
}
