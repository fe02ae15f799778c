//! A JUnit `<testcase>` as a test.

use std::mem::discriminant;

use super::{
    TEST_PROPERTY,
    read::{from_property, property},
};
use crate::{
    Failure, Outcome, Test, e2e_log, ginkgo,
    text::{patterns, plain},
    times::parse_span,
    xml::Element,
};

const FAILURES: &[&str] = &["failure", "error"];
/// Surefire's record of the failed tries of a test that passed in the end.
const FLAKES: &[&str] = &["flakyFailure", "flakyError"];
/// Its record of the further tries of a test that never passed.
const RERUNS: &[&str] = &["rerunFailure", "rerunError"];
const STREAMS: &[&str] = &["system-out", "system-err"];

patterns! {
    PLACE = r"(?:[0-9A-Za-z_@.+/\\-]*[/\\])?([0-9A-Za-z_.-]+)\.(?:go|py|java|kt|scala|rs|[jt]sx?|rb|php|cs|cc|cpp|c|ya?ml):[0-9]+";
}

/// The cases directly in `suite`. A failure of the suite itself counts as one.
pub fn tests_of(suite: &Element) -> Vec<Test> {
    let cases: Vec<_> = suite.all(&["testcase"]).chain(suite.all(FAILURES).next().map(|_| suite)).collect();
    let framework = ginkgo::Suite {
        name: suite.attribute("name").unwrap_or_default(),
        is_v2: property(suite, "SuiteSucceeded").is_some(),
    };
    // A suite's output goes to its first failure that has none, so that it is kept once.
    let mut shared_output = output(suite);
    let read = |case: &Element| {
        let mut test = Test {
            suite: plain(case.attribute("classname").unwrap_or(framework.name)),
            name: plain(case.attribute("name").unwrap_or("(unnamed)")),
            outcome: outcome(case),
            wall_time: case.attribute("time").and_then(parse_span).unwrap_or_default(),
            ..Test::default()
        };
        if let Some(own) = as_coracle_wrote_it(case, &mut test.outcome) {
            return own;
        }
        if let Outcome::Failed(failure) | Outcome::Flaky(failure) = &mut test.outcome {
            if failure.output.is_empty() {
                failure.output = std::mem::take(&mut shared_output);
            }
            let kind = case.all(FAILURES).find_map(|failure| failure.attribute("type")).unwrap_or_default();
            framework.refine(&test.suite, &test.name, kind, failure);
            failure.place = failure.place.take().or_else(|| place(&failure.message, &test.suite, case));
            test.steps = e2e_log::extract(failure);
        }
        test
    };
    cases.into_iter().map(read).collect()
}

/// Nothing, if another tool has changed the outcome since.
fn as_coracle_wrote_it(case: &Element, listed: &mut Outcome) -> Option<Test> {
    let mut test: Test = from_property(case, TEST_PROPERTY)?;
    match (&mut test.outcome, listed) {
        (Outcome::Failed(own), Outcome::Failed(listed)) | (Outcome::Flaky(own), Outcome::Flaky(listed)) => {
            own.output = std::mem::take(&mut listed.output);
        }
        (own, listed) if discriminant(own) != discriminant(listed) => return None,
        _ => {}
    }
    Some(test)
}

fn outcome(case: &Element) -> Outcome {
    let has = |names| case.all(names).next().is_some();
    let status = case.attribute("status").unwrap_or_default().to_ascii_lowercase();
    if has(FAILURES)
        || matches!(&*status, "failed" | "failure" | "fail" | "error" | "errored" | "timedout" | "panicked")
    {
        Outcome::Failed(failure(case, FAILURES))
    } else if has(FLAKES) {
        Outcome::Flaky(failure(case, FLAKES))
    } else if has(&["skipped"]) || matches!(&*status, "skipped" | "pending" | "disabled" | "notrun") {
        let reason = |skipped: &Element| plain(skipped.attribute("message").unwrap_or(&skipped.text).trim());
        let reason = case.all(&["skipped"]).map(reason).find(|reason| !reason.eq_ignore_ascii_case("skipped"));
        Outcome::Skipped(reason.unwrap_or_default())
    } else {
        Outcome::Passed
    }
}

fn failure(case: &Element, kinds: &[&str]) -> Box<Failure> {
    let mut outputs: Vec<_> = case.all(kinds).map(output).chain([output(case)]).collect();
    for (number, rerun) in (1..).zip(case.all(RERUNS)) {
        outputs.extend([format!("Rerun {number} failed too: {}", message(rerun)), output(rerun)]);
    }
    let message = join(case.all(kinds).map(message), "\n\n");
    Box::new(Failure { message, output: join(outputs.into_iter(), "\n"), ..Failure::default() })
}

/// The attribute and the text, unless the text starts by repeating the attribute.
fn message(failure: &Element) -> String {
    let headline = plain(failure.attribute("message").unwrap_or_default());
    let body = plain(&failure.all(&["stackTrace"]).next().unwrap_or(failure).text);
    let (headline, body) = (headline.trim(), body.trim());
    let first_line = |text| str::lines(text).next().unwrap_or_default();
    // go-junit-report says "Failed" for every failure.
    let repeated = headline == "Failed" || (first_line(body).contains(first_line(headline)) && body.contains(headline));
    match (headline, body) {
        ("", "") => plain(failure.attribute("type").unwrap_or_default()),
        (_, "") => headline.to_owned(),
        _ if repeated => body.to_owned(),
        _ => format!("{headline}\n\n{body}"),
    }
}

fn output(element: &Element) -> String {
    join(element.all(STREAMS).map(|stream| plain(&stream.text).trim_start_matches('\n').trim_end().to_owned()), "\n")
}

fn join(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

/// The first place in the test's own file, since a stack trace may start in a library.
fn place(message: &str, class: &str, case: &Element) -> Option<String> {
    let places: Vec<_> = PLACE.captures_iter(message).take(100).collect();
    let own = places.iter().find(|place| class.split(['.', '$', '/']).any(|part| part == &place[1]));
    own.or(places.first()).map(|place| place[0].to_owned()).or_else(|| {
        let file = plain(case.attribute("file")?);
        Some(case.attribute("line").map_or_else(|| file.clone(), |line| format!("{file}:{}", plain(line))))
    })
}
