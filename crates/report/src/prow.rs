//! What Prow records of a job in `started.json` and `finished.json`.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    path::Path,
};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Outcome, Run, sources::read_file, text::plain, times::parse_moment};

const STARTED: &str = "started.json";
const FINISHED: &str = "finished.json";
pub const ARTIFACTS: &str = "artifacts";

/// Either file.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Record {
    timestamp: Value,
    passed: Option<bool>,
    result: Option<String>,
    revision: Option<String>,
    job_version: Option<String>,
    repo_commit: Option<String>,
    repo_version: Option<String>,
    node: Option<String>,
    metadata: Option<BTreeMap<String, Value>>,
}

impl Record {
    fn read(path: &Path) -> Result<Option<Self>, Error> {
        if !path.exists() {
            return Ok(None);
        }
        let bytes = read_file(path)?;
        serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
            .map_err(|source| Error::Prow { path: path.to_owned(), source })
    }

    fn time(&self) -> Option<Timestamp> {
        parse_moment(self.timestamp.to_string().trim_matches('"'))
    }
}

pub fn is_job(folder: &Path) -> bool {
    folder.join(STARTED).is_file() || folder.join(FINISHED).is_file()
}

/// Completes the run that the job's JUnit files make.
pub fn describe(folder: &Path, run: &mut Run) -> Result<(), Error> {
    let started = Record::read(&folder.join(STARTED))?.unwrap_or_default();
    let unfinished = || Record { result: Some("UNFINISHED".to_owned()), ..Record::default() };
    let finished = Record::read(&folder.join(FINISHED))?.unwrap_or_else(unfinished);

    run.started = started.time().or(run.started);
    let elapsed =
        started.time().zip(finished.time()).and_then(|(start, end)| end.duration_since(start).try_into().ok());
    run.wall_time = elapsed.or(run.wall_time);

    let facts = finished.metadata.iter().flatten().filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)));
    let mut facts: BTreeMap<_, _> = facts.chain(started.node.as_deref().map(|node| ("node", node))).collect();
    // The last may be just a branch's name.
    let revisions = [
        facts.remove("revision"),
        facts.remove("job-version"),
        finished.job_version.as_deref(),
        started.repo_commit.as_deref(),
        started.repo_version.as_deref(),
        finished.revision.as_deref(),
    ];
    let revision = revisions.into_iter().flatten().find(|revision| !matches!(*revision, "" | "unknown"));
    run.revision = revision.map(plain).or(run.revision.take());
    facts.retain(|_, value| !value.is_empty());
    run.properties.extend(facts.into_iter().map(|(name, value)| (plain(name), plain(value))));

    let result = finished.result.as_deref();
    match finished.passed.or(result.map(|result| result.eq_ignore_ascii_case("SUCCESS"))) {
        Some(true) => excuse_retried_failures(run),
        Some(false) => run.bad_end = Some(plain(result.unwrap_or("FAILURE"))),
        None => {}
    }
    Ok(())
}

/// In a job that passed, a test that is listed as both failed and passed was tried again.
fn excuse_retried_failures(run: &mut Run) {
    let passed = run.tests.iter().filter(|test| test.outcome == Outcome::Passed);
    let passed: BTreeSet<_> = passed.map(|test| (test.suite.clone(), test.name.clone())).collect();
    for test in &mut run.tests {
        if let Outcome::Failed(failure) = &mut test.outcome
            && passed.contains(&(test.suite.clone(), test.name.clone()))
        {
            test.outcome = Outcome::Flaky(mem::take(failure));
        }
    }
}
