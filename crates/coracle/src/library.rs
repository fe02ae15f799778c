//! What the library offers. The other modules of this crate are the command line's.

mod builder;
mod cluster;
mod diagnosis;
mod host;

pub use builder::Builder;
pub use cluster::Cluster;
pub use diagnosis::Diagnosis;

/// Why a cluster did not start, or did not do what was asked. Its text is for people, and may change.
#[derive(thiserror::Error)]
#[error("{0:#}")]
pub struct Error(anyhow::Error);

impl Error {
    /// A `From` would make the errors of internal crates a part of the API.
    fn of(cause: impl Into<anyhow::Error>) -> Self {
        Self(cause.into())
    }
}

/// A test that fails by `?` or `unwrap` prints this form.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self}")
    }
}
