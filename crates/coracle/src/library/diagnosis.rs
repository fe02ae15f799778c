//! The answer of `why`, as a test needs it.

use std::fmt;

use coracle_diagnose::Explanation;

/// What is stuck, and why. It prints as `coracle why` does.
pub struct Diagnosis(pub(super) Explanation);

impl Diagnosis {
    /// Whether nothing is stuck.
    pub fn is_healthy(&self) -> bool {
        self.0.is_healthy()
    }

    /// The reason of each cause, such as `NoRoom` or `CrashLoop`. docs/why.md lists them.
    pub fn reasons(&self) -> Vec<&str> {
        self.0.findings.iter().map(|finding| finding.reason).collect()
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}
