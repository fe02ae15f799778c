//! The plain model of a test run. Text in it may be anything: the writers escape it.

use std::{fmt, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// One run of a set of tests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// The page's title, such as `scenarios` or a Prow job's name and number.
    pub name: String,
    pub started: Option<Timestamp>,
    /// From start to end, which for tests in parallel is less than their sum.
    pub wall_time: Option<Duration>,
    pub revision: Option<String>,
    pub seed: Option<u64>,
    /// A result other than success that the job itself reported, such as `ABORTED`. Even passing tests do not undo it.
    pub bad_end: Option<String>,
    /// Further facts to show, as name and value.
    pub properties: Vec<(String, String)>,
    pub tests: Vec<Test>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Test {
    /// What holds the test: a scenario's file, a package or a class. With `name`, it identifies a test across runs.
    pub suite: String,
    pub name: String,
    pub outcome: Outcome,
    pub wall_time: Duration,
    pub virtual_time: Option<Duration>,
    pub steps: Vec<Step>,
    pub timeline: Timeline,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    #[default]
    Passed,
    /// With the reason, which may be empty.
    Skipped(String),
    Failed(Box<Failure>),
    /// It failed in this way, and passed on another try in the same run.
    Flaky(Box<Failure>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    /// What was expected and seen. Its first line serves as a summary.
    pub message: String,
    /// As `file:line`.
    pub place: Option<String>,
    pub causes: Vec<Cause>,
    /// A shell command, quoted already.
    pub rerun: Option<String>,
    pub events: Vec<Event>,
    pub pods: Vec<Pod>,
    pub nodes: Vec<Node>,
    pub output: String,
}

/// A root cause.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cause {
    /// One sentence.
    pub summary: String,
    /// The way from the symptom to the cause, in lines that are shown as they are. It may be empty.
    pub detail: String,
    /// Each is a line of advice, and then any commands.
    pub fixes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub text: String,
    /// Its line in the scenario's file.
    pub line: Option<u64>,
    /// When it began, from the start of the test: in virtual time, if the test has that.
    pub at: Option<Duration>,
    pub outcome: StepOutcome,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepOutcome {
    #[default]
    Passed,
    Failed,
    NotReached,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    /// As it is shown: see [`duration`](crate::duration) for a time from the start of the test.
    pub time: String,
    pub warning: bool,
    /// Such as `pod/web-0`.
    pub object: String,
    pub reason: String,
    pub message: String,
    /// How often it happened; 0 if that is not known.
    pub count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    /// As `namespace/name`, where the namespace is known.
    pub name: String,
    pub node: String,
    /// Such as `Running` or `CrashLoopBackOff`.
    pub status: String,
    /// Whether it is ready, or has succeeded. The others are listed first.
    pub healthy: bool,
    /// Anything else worth knowing, such as why it is not scheduled.
    pub detail: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    pub name: String,
    /// Such as `Ready,SchedulingDisabled`.
    pub status: String,
    /// The others are listed first.
    pub healthy: bool,
    /// Anything else worth knowing, such as its zone, taints and bad conditions.
    pub detail: String,
}

/// A cluster's size and health over time. Without samples, no plot is drawn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeline {
    /// In order of time. Each holds until the next, and the last until the test's end.
    pub samples: Vec<Sample>,
    pub faults: Vec<Fault>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    pub at: Duration,
    pub nodes: u32,
    pub ready_nodes: u32,
    pub pending_pods: u32,
    pub ready_pods: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fault {
    pub at: Duration,
    /// Such as `partition node-2`.
    pub label: String,
}

/// How many tests had each outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub failed: usize,
    pub flaky: usize,
    pub passed: usize,
    pub skipped: usize,
}

impl Run {
    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for test in &self.tests {
            match test.outcome {
                Outcome::Failed(_) => counts.failed += 1,
                Outcome::Flaky(_) => counts.flaky += 1,
                Outcome::Passed => counts.passed += 1,
                Outcome::Skipped(_) => counts.skipped += 1,
            }
        }
        counts
    }

    /// Whether no test failed, and the job did not either.
    pub fn passed(&self) -> bool {
        self.bad_end.is_none() && self.counts().failed == 0
    }

    /// The sum over the tests that have one.
    pub fn virtual_time(&self) -> Option<Duration> {
        self.tests.iter().filter_map(|test| test.virtual_time).reduce(Duration::saturating_add)
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed, {} passed", self.failed, self.passed)?;
        let others = [(self.flaky, "flaky"), (self.skipped, "skipped")];
        others.iter().filter(|(count, _)| *count > 0).try_for_each(|(count, word)| write!(f, ", {count} {word}"))
    }
}

impl Test {
    /// What identifies it across runs.
    pub(crate) fn key(&self) -> (&str, &str) {
        (&self.suite, &self.name)
    }
}

impl Outcome {
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) | Self::Flaky(failure) => Some(failure),
            Self::Passed | Self::Skipped(_) => None,
        }
    }
}

impl Timeline {
    /// Adds a sample, which replaces an earlier one of the same moment. One that changes no count is dropped.
    pub fn record(&mut self, sample: Sample) {
        self.samples.pop_if(|last| last.at == sample.at);
        if self.samples.last().is_none_or(|last| Sample { at: sample.at, ..*last } != sample) {
            self.samples.push(sample);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeline_keeps_the_last_sample_of_a_moment_and_only_changes() {
        let sample = |at, nodes| Sample { at: Duration::from_secs(at), nodes, ..Sample::default() };
        let mut timeline = Timeline::default();
        for (at, nodes) in [(0, 1), (0, 3), (5, 3), (9, 4), (9, 3), (12, 2)] {
            timeline.record(sample(at, nodes));
        }
        assert_eq!(timeline.samples, [sample(0, 3), sample(12, 2)]);
    }
}
