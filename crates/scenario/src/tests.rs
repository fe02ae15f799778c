//! Scenarios as a user would write them, right and wrong.

use super::*;

#[test]
fn the_scenarios_of_the_project_pass() {
    let options = Options::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scenarios"));
    verify(&options).unwrap_or_else(|error| panic!("{error}"));
}
