//! A JUnit file as a run.

use std::{path::Path, time::Duration};

use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::{RUN_PROPERTY, case};
use crate::{
    Error, Run,
    text::plain,
    times::{parse_moment, parse_span},
    xml::{self, Element},
};

const SUITES: &[&str] = &["testsuites", "testsuite"];

/// `path` is for errors. The run has a name only if the file gives one to all its tests.
pub fn read_junit(bytes: &[u8], path: &Path) -> Result<Run, Error> {
    let roots = xml::parse(bytes, path)?;
    if let Some(root) = roots.iter().find(|root| !SUITES.contains(&root.name.as_str())) {
        return Err(Error::NotJunit { path: path.to_owned(), line: root.line, root: plain(&root.name) });
    }
    let mut suites = Vec::new();
    roots.iter().for_each(|root| flatten(root, &mut suites));

    let mut run = match roots.as_slice() {
        [root] => heading(root),
        _ => Run::default(),
    };
    run.started = run.started.or_else(|| suites.iter().filter_map(|suite| started(suite)).min());
    run.wall_time = run.wall_time.or_else(|| total_time(roots.iter()));
    for suite in &suites {
        run.tests.extend(case::tests_of(suite));
        run.seed = run.seed.or_else(|| property(suite, "RandomSeed")?.parse().ok());
    }
    if run.tests.iter().all(|test| test.outcome.failure().is_none()) {
        run.bad_end = run.bad_end.or_else(|| suites.iter().find_map(|suite| unlisted_failure(suite)));
    }
    Ok(run)
}

fn flatten<'a>(suite: &'a Element, suites: &mut Vec<&'a Element>) {
    suites.push(suite);
    suite.all(SUITES).for_each(|inner| flatten(inner, suites));
}

/// What the outermost suite, or the only one in it, says of the whole run.
fn heading(suite: &Element) -> Run {
    let inner: Vec<_> = suite.all(SUITES).collect();
    let mut run = from_property(suite, RUN_PROPERTY).unwrap_or_else(|| match inner.as_slice() {
        [only] => heading(only),
        _ => Run::default(),
    });
    run.name = suite.attribute("name").map_or(run.name, plain);
    run
}

fn started(suite: &Element) -> Option<Timestamp> {
    parse_moment(suite.attribute("timestamp")?)
}

/// Each element's own time, or else that of those in it.
fn total_time<'a>(elements: impl Iterator<Item = &'a Element>) -> Option<Duration> {
    let time = |element: &Element| {
        element.attribute("time").and_then(parse_span).or_else(|| total_time(element.children.iter()))
    };
    elements.filter_map(time).reduce(Duration::saturating_add)
}

/// The wall time of parts that may have run side by side. Unless all say when they started, it is their sum.
pub fn start_to_end(parts: &[Run]) -> Option<Duration> {
    let ends = parts.iter().map(|part| part.started?.checked_add(part.wall_time?).ok()).collect::<Option<Vec<_>>>();
    match (parts.iter().filter_map(|part| part.started).min(), ends.and_then(|ends| ends.into_iter().max())) {
        (Some(start), Some(end)) => end.duration_since(start).try_into().ok(),
        _ => parts.iter().filter_map(|part| part.wall_time).reduce(Duration::saturating_add),
    }
}

/// How a suite failed although none of its cases did.
fn unlisted_failure(suite: &Element) -> Option<String> {
    if property(suite, "SuiteSucceeded").as_deref() == Some("false") {
        return Some(property(suite, "SpecialSuiteFailureReason").map_or("the suite failed".into(), |why| plain(&why)));
    }
    let counted = |name| suite.attribute(name).and_then(|count| count.parse::<u64>().ok()).is_some_and(|n| n > 0);
    (counted("failures") || counted("errors")).then(|| "the file counts failures, but lists none".to_owned())
}

/// The values of the properties of that name, joined.
pub(super) fn property(element: &Element, name: &str) -> Option<String> {
    let all = element.all(&["properties"]).flat_map(|properties| &properties.children);
    let named = all.filter(|property| property.attribute("name") == Some(name));
    Some(named.filter_map(|property| property.attribute("value")).collect::<String>()).filter(|value| !value.is_empty())
}

pub(super) fn from_property<T: DeserializeOwned>(element: &Element, name: &str) -> Option<T> {
    serde_json::from_str(&property(element, name)?).ok()
}
