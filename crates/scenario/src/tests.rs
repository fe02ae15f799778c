//! Scenarios as a user would write them, right and wrong.

mod mistakes;
mod runs;
mod steps;

use std::fs;

use coracle_report::Failure;
use tempfile::TempDir;

use super::*;

/// `web.yaml` is beside it.
fn folder_with(scenario: impl AsRef<[u8]>) -> (TempDir, Options) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("web.yaml"), include_str!("../../../scenarios/examples/web.yaml")).unwrap();
    fs::write(folder.path().join("a.yaml"), scenario).unwrap();
    let options = Options::new(folder.path());
    (folder, options)
}

/// The first step is on line 4.
fn with_steps(steps: &str) -> String {
    format!("scenario: a\ncluster: {{apply: web.yaml}}\nsteps:\n{}", steps.trim_start_matches('\n'))
}

fn passes(steps: &str) -> Test {
    let (_folder, options) = folder_with(with_steps(steps));
    verify(&options).unwrap_or_else(|error| panic!("{error}")).tests.remove(0)
}

fn failure_of(scenario: &str) -> Failure {
    let (_folder, options) = folder_with(scenario);
    run(&options, &()).unwrap().tests[0].outcome.failure().cloned().unwrap_or_else(|| panic!("it passed:\n{scenario}"))
}

#[track_caller]
fn fails_with(steps: &str, phrases: &[&str]) {
    let message = failure_of(&with_steps(steps)).message;
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "expected {phrases:?} in:\n{message}");
}

#[test]
fn the_scenarios_of_the_project_pass() {
    let options = Options::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scenarios"));
    verify(&options).unwrap_or_else(|error| panic!("{error}"));
}
