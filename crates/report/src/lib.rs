//! Test results: JUnit, Prow folders and the HTML report.

mod run;
mod times;

pub use run::{
    Cause, Counts, Event, Failure, Fault, Node, Outcome, Pod, Run, Sample, Step, StepOutcome, Test, Timeline,
};
pub use times::duration;
