//! A whole Kubernetes cluster inside a Rust test.
//!
//! [`Cluster::start`] gives an API server, a scheduler, controllers and three simulated nodes. [`Cluster::builder`] gives
//! another shape. Dropping the [`Cluster`] stops it and removes its files.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let cluster = coracle::Cluster::start().await?;
//! assert_eq!(cluster.client().apiserver_version().await?.minor, "34");
//! # Ok(())
//! # }
//! ```
#![warn(missing_docs)]

mod library;

/// The version of `kube` whose client [`Cluster::client`] gives.
pub use kube;
pub use library::{Builder, Cluster, Diagnosis, Error};
