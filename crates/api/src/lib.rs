//! The one write path: authorise, default, patch, admit, validate.

pub mod bootstrap_policy;
pub mod patch {
    pub mod strategic;
}
