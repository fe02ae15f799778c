//! JUnit XML, which has no standard: coracle writes the common part, and reads the dialects.
//!
//! What JUnit has no place for, such as a timeline, travels as JSON in properties that other readers pass over.

mod case;
mod read;
mod write;

pub use read::{read_junit, start_to_end};
pub use write::write_junit;

/// On the suite: the [`Run`](crate::Run) without its tests.
const RUN_PROPERTY: &str = "coracle.run";
/// On a case: the [`Test`](crate::Test) without its output. A long one is spread over several properties.
const TEST_PROPERTY: &str = "coracle.test";

#[cfg(test)]
mod tests;
