//! Test results: JUnit, Prow folders and the HTML report.
//!
//! A [`Run`] comes from a test runner or from [`read_runs`], and goes to [`write_junit`] or [`write_page`].

mod e2e_log;
mod error;
mod ginkgo;
mod history;
mod junit;
mod likeness;
mod page;
mod prow;
mod run;
mod site;
mod sources;
mod text;
mod times;
mod xml;

pub use error::Error;
pub use junit::write_junit;
pub use run::{
    Cause, Counts, Event, Failure, Fault, Node, Outcome, Pod, Run, Sample, Step, StepOutcome, Test, Timeline,
};
pub use site::write_page;
pub use sources::read_runs;
pub use times::duration;
