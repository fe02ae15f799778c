//! Each test's results over several runs, and what they say of it.

use std::collections::BTreeMap;

use crate::{Outcome, Run};

/// A test's result in one run, from the least to the most telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Absent,
    Skipped,
    Passed,
    Flaky,
    Failed,
}

impl Mark {
    pub fn of(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Passed => Self::Passed,
            Outcome::Skipped(_) => Self::Skipped,
            Outcome::Failed(_) => Self::Failed,
            Outcome::Flaky(_) => Self::Flaky,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Absent => "absent",
            Self::Skipped => "skipped",
            Self::Passed => "passed",
            Self::Flaky => "flaky",
            Self::Failed => "failed",
        }
    }
}

/// In the order in which they need attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trend {
    /// It passed, and fails since a change of revision.
    Broken,
    Failing,
    Flaky,
    /// It failed, and passes since a change of revision.
    Fixed,
    Passing,
    NeverRun,
}

#[derive(Clone, Copy)]
pub struct Cell {
    pub mark: Mark,
    /// The index in its run of the test that gave the mark.
    pub test: usize,
    /// The run lists the test as both failed and passed.
    mixed: bool,
}

pub struct Row {
    /// One for each run.
    pub cells: Vec<Cell>,
    pub trend: Trend,
}

/// By suite and name.
pub type History<'a> = BTreeMap<(&'a str, &'a str), Row>;

pub fn history(runs: &[Run]) -> History<'_> {
    let mut rows = BTreeMap::new();
    for (column, run) in runs.iter().enumerate() {
        for (index, test) in run.tests.iter().enumerate() {
            let absent = || vec![Cell { mark: Mark::Absent, test: 0, mixed: false }; runs.len()];
            let cell = &mut rows.entry(test.key()).or_insert_with(absent)[column];
            let mark = Mark::of(&test.outcome);
            cell.mixed |= (mark.min(cell.mark), mark.max(cell.mark)) == (Mark::Passed, Mark::Failed);
            if mark > cell.mark {
                (cell.mark, cell.test) = (mark, index);
            }
        }
    }
    rows.into_iter().map(|(key, cells)| (key, Row { trend: trend(&cells, runs), cells })).collect()
}

fn trend(cells: &[Cell], runs: &[Run]) -> Trend {
    let ran: Vec<_> = cells.iter().zip(runs).filter(|(cell, _)| cell.mark >= Mark::Passed).collect();
    if ran.iter().any(|(cell, _)| cell.mixed || cell.mark == Mark::Flaky) {
        return Trend::Flaky;
    }
    let changes: Vec<_> = ran.array_windows().filter(|[before, after]| before.0.mark != after.0.mark).collect();
    let explained = matches!(changes[..], [[before, after]] if before.1.revision != after.1.revision);
    match ran.last().map(|(cell, _)| cell.mark == Mark::Failed) {
        None => Trend::NeverRun,
        Some(true) if changes.is_empty() => Trend::Failing,
        Some(false) if changes.is_empty() => Trend::Passing,
        Some(true) if explained => Trend::Broken,
        Some(false) if explained => Trend::Fixed,
        Some(_) => Trend::Flaky,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Test;

    /// A word is a run: its revision, if any, and the test's results as `+`, `-`, `~` or `s`.
    fn trend_of(script: &str) -> Trend {
        let test = |result| {
            let outcome = match result {
                '+' => Outcome::Passed,
                '-' => Outcome::Failed(Box::default()),
                '~' => Outcome::Flaky(Box::default()),
                's' => Outcome::Skipped(String::new()),
                _ => return None,
            };
            Some(Test { outcome, ..Test::default() })
        };
        let run = |word: &str| Run {
            revision: word.matches(char::is_numeric).next().map(str::to_owned),
            tests: word.chars().filter_map(test).collect(),
            ..Run::default()
        };
        history(&script.split(' ').map(run).collect::<Vec<_>>())[&("", "")].trend
    }

    #[test]
    fn a_test_is_flaky_unless_one_change_of_revision_explains_it() {
        for script in ["+ -", "1+ 1-", "1+ 2- 3+", "1+ 2~", "1-+ 2-", "1+-"] {
            assert_eq!(trend_of(script), Trend::Flaky, "{script}");
        }
        assert_eq!(trend_of("1+ 2s 3 4- 5-"), Trend::Broken);
        assert_eq!(trend_of("1- 2+"), Trend::Fixed);
    }

    #[test]
    fn skips_and_absences_change_nothing() {
        assert_eq!(["- s -", "+ 1 +s", "s s"].map(trend_of), [Trend::Failing, Trend::Passing, Trend::NeverRun]);
    }
}
