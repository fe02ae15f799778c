//! The one write path: authorise, default, patch, admit, validate.

pub mod bootstrap_policy;
pub mod patch {
    pub mod strategic;
}
mod error;
pub mod kind;
pub mod kinds;
pub mod validation;

pub use error::{ApiError, Reason, Result};
