//! What every kind's validation is made of.

pub mod addresses;
pub mod client_config;
pub mod conditions;
mod field;
mod field_error;
pub mod metadata;
pub mod ports;

pub use field::{Field, Findings};
pub use field_error::{Fault, FieldError};
