//! A run as JUnit.

use std::{fs, io, mem, path::Path};

use quick_junit::{NonSuccessKind, Property, Report, TestCase, TestCaseStatus, TestRerun, TestSuite};
use serde::Serialize;

use super::{RUN_PROPERTY, TEST_PROPERTY};
use crate::{
    Error, Failure, Outcome, Run, Test,
    text::{cut_middle, is_printable, plain, summary},
};

/// libxml2, which many readers use, refuses a text or an attribute of 10 MB.
const TEXT_LIMIT: usize = 4 << 20;
const PROPERTY_LIMIT: usize = 1 << 20;

/// Writes the run as JUnit to the file `path`, and makes its folder if need be.
pub fn write_junit(run: &Run, path: &Path) -> Result<(), Error> {
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, to_xml(run)?)
    };
    write().map_err(Error::writing(path))
}

pub(super) fn to_xml(run: &Run) -> io::Result<String> {
    let mut suite = TestSuite::new(xml_text(&run.name));
    suite.time = run.wall_time;
    suite.timestamp = run.started.and_then(|started| started.to_string().parse().ok());
    for test in &run.tests {
        suite.add_test_case(case(test)?);
    }
    suite.add_properties(properties(RUN_PROPERTY, &Run { tests: Vec::new(), ..run.clone() })?);
    let mut report = Report::new(xml_text(&run.name));
    report.time = run.wall_time;
    report.add_test_suite(suite);
    report.to_string().map_err(io::Error::other)
}

fn case(test: &Test) -> io::Result<TestCase> {
    let mut case = TestCase::new(xml_text(&test.name), status(&test.outcome));
    case.set_classname(xml_text(&test.suite)).set_time(test.wall_time);
    let mut details = test.clone();
    if let Outcome::Failed(failure) | Outcome::Flaky(failure) = &mut details.outcome
        && !failure.output.is_empty()
    {
        case.set_system_out(xml_text(&cut_middle(&mem::take(&mut failure.output), TEXT_LIMIT)));
    }
    case.add_properties(properties(TEST_PROPERTY, &details)?);
    Ok(case)
}

fn status(outcome: &Outcome) -> TestCaseStatus {
    let mut status = match outcome {
        Outcome::Passed | Outcome::Flaky(_) => TestCaseStatus::success(),
        Outcome::Skipped(_) => TestCaseStatus::skipped(),
        Outcome::Failed(_) => TestCaseStatus::non_success(NonSuccessKind::Failure),
    };
    match outcome {
        Outcome::Passed => &mut status,
        Outcome::Skipped(reason) => status.set_message(xml_text(reason)),
        Outcome::Failed(failure) => status.set_message(summary(&failure.message)).set_description(describe(failure)),
        Outcome::Flaky(failure) => {
            let mut attempt = TestRerun::new(NonSuccessKind::Failure);
            attempt.set_message(summary(&failure.message)).set_stack_trace(describe(failure));
            status.add_rerun(attempt)
        }
    };
    status
}

/// What other readers show of a failure.
fn describe(failure: &Failure) -> String {
    let mut lines = vec![failure.message.clone()];
    lines.extend(failure.place.iter().map(|place| format!("At: {place}")));
    for cause in &failure.causes {
        lines.push(format!("Cause: {}", cause.summary));
        lines.extend(cause.detail.lines().map(|line| format!("  {line}")));
        lines.extend(cause.fixes.iter().map(|fix| format!("Fix: {fix}")));
    }
    lines.extend(failure.rerun.iter().map(|command| format!("Rerun: {command}")));
    xml_text(&cut_middle(&lines.join("\n"), TEXT_LIMIT))
}

/// quick-junit drops tabs, which would join the words around them.
fn xml_text(text: &str) -> String {
    plain(text).replace('\t', "    ")
}

fn properties(name: &str, value: &impl Serialize) -> io::Result<Vec<Property>> {
    let mut json = serde_json::to_string(value)?;
    json.retain(is_printable);
    let (mut parts, mut rest) = (Vec::new(), json.as_str());
    while !rest.is_empty() {
        let (part, after) = rest.split_at(rest.floor_char_boundary(PROPERTY_LIMIT));
        parts.push(Property::new(name, part));
        rest = after;
    }
    Ok(parts)
}
