//! Scenario files and their runner.
//!
//! A file is read into the types of `format`, and checked as a `script` with no cluster. Each of its steps becomes a
//! `plan`, which a `player` carries out on a `stage`. The player keeps a `record` of every write, and each `claim`
//! follows that record.

mod bindings;
mod claim;
mod evidence;
mod flaw;
mod format;
mod layout;
mod partial;
mod performance;
mod plan;
mod player;
mod printout;
mod record;
mod script;
mod selection;
mod site;
mod stage;
mod suite;
#[cfg(test)]
mod tests;
mod trace;
mod vocabulary;
mod words;

use std::num::NonZero;
use std::path::PathBuf;

use coracle_report::{Run, Test};
pub use format::json_schema;
pub use printout::{Printout, printable};
use regex::Regex;
pub use suite::run;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// One line for each mistake, each starting `file:line:`.
    #[error("{0}")]
    Invalid(String),
    #[error("--focus and --skip leave none of the {0} scenarios")]
    NoneChosen(usize),
    #[error("{0}")]
    Failed(String),
    #[error("interrupted{}", String::from_iter(.0.iter().map(|warning| format!("\n{warning}"))))]
    Interrupted(Vec<String>),
    #[error("cannot write {path}: {cause}")]
    Trace { path: PathBuf, cause: std::io::Error },
    #[error(transparent)]
    Kubeconfig(#[from] coracle_diagnose::LiveError),
    #[error(transparent)]
    Cluster(#[from] coracle_api::ApiError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub struct Options {
    /// Files and folders.
    pub paths: Vec<PathBuf>,
    /// Only the scenarios whose name or file matches.
    pub focus: Option<Regex>,
    pub skip: Option<Regex>,
    /// The first.
    pub seed: u64,
    pub seeds: NonZero<u32>,
    /// By default, as many as there are cores.
    pub jobs: Option<NonZero<usize>>,
    pub trace: Option<PathBuf>,
    /// Of a live cluster, to use in place of fresh ones.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl Options {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let paths = vec![path.into()];
        let seeds = NonZero::<u32>::MIN;
        Self {
            paths,
            focus: None,
            skip: None,
            seed: 0,
            seeds,
            jobs: None,
            trace: None,
            kubeconfig: None,
            context: None,
        }
    }
}

/// Hears from any thread how the runs are getting on.
pub trait Progress: Sync {
    /// All scenarios have been checked, and there will be this many runs.
    fn planned(&self, _runs: u64) {}

    /// One more run is over.
    fn advanced(&self) {}

    /// All runs of a scenario are over. `test` is that of the lowest seed that has failed, or else of the first.
    fn finished(&self, _test: &Test, _seed: u64, _warnings: &[String]) {}
}

impl Progress for () {}

/// For `cargo test`: plays the scenarios, and has every failure in its error.
pub fn verify(options: &Options) -> Result<Run, Error> {
    let run = run(options, &())?;
    let failures = run.tests.iter().map(|test| Printout(test).to_string());
    if run.passed() { Ok(run) } else { Err(Error::Failed(failures.collect())) }
}
