//! The rules that keep a path inside its folder.

use crate::validation::Field;

pub fn steps_back(path: &str) -> bool {
    path.split('/').any(|step| step == "..")
}

pub fn must_not_step_back(path: Field) {
    if steps_back(path.text()) {
        path.invalid("must not contain '..'");
    }
}

pub fn must_descend(path: Field) {
    if path.text().starts_with('/') {
        path.invalid("must be a relative path");
    }
    must_not_step_back(path);
}
