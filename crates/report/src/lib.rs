//! Test results: JUnit, Prow folders and the HTML report.
