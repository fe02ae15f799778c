//! What can go wrong with the network. Each message is whole, with its cause.

use std::io;
use std::path::PathBuf;

use ipnet::Ipv4Net;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {step}: {cause}")]
    Failed { step: String, cause: io::Error },
    #[error("local nodes need {what}: {cause}")]
    Missing { what: &'static str, cause: io::Error },
    #[error("this machine's routes leave no private /16 free for local nodes")]
    NoFreeRange,
    #[error(
        "the local nodes of this cluster have addresses in {range}, which now clashes with {rival}: \
         take that down, or delete this cluster and make it again"
    )]
    RangeTaken { range: Ipv4Net, rival: String },
    #[error("{} should hold a range such as 10.1.0.0/16", .0.display())]
    UnreadableRange(PathBuf),
    #[error("{addresses} is outside {range}")]
    OutOfRange { addresses: Ipv4Net, range: Ipv4Net },
    #[error("{0:?} cannot name a node or a pod")]
    BadName(String),
    #[error("the host port {0} cannot be on loopback on a local node: leave out its hostIP")]
    LoopbackHostPort(u16),
    #[error("the node {0} has no network")]
    NoSuchNode(String),
}

pub trait During<T> {
    /// `step` follows the word "cannot".
    fn during(self, step: impl Into<String>) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for std::result::Result<T, E> {
    fn during(self, step: impl Into<String>) -> Result<T> {
        self.map_err(|cause| Error::Failed { step: step.into(), cause: cause.into() })
    }
}

/// For removals: what is not there needs none.
pub fn unless_absent(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENODEV)) => Ok(()),
        outcome => outcome,
    }
}
