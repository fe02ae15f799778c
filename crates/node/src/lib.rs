//! The node agent, which does for each node what a kubelet does, and the simulated runtime.
//!
//! One [`Agent`] serves every node, each on its own [`Runtime`], with one queue of nodes and one of pods. All that it must
//! remember is in the status of Nodes and Pods, so a new process carries on where the last one stopped. Only its
//! back-offs start over.

mod access;
mod admission;
mod adoption;
mod agent;
mod awaited;
mod detector;
mod disks;
mod heartbeat;
mod host;
mod mirror_pods;
mod network;
mod pod;
mod pressure;
mod registration;
pub mod runtime;
mod simulated;
#[cfg(test)]
mod tests;

pub use agent::{Agent, Equipment};
pub use heartbeat::Stethoscope;
pub use pod::image;
pub use registration::foreseen;
pub use runtime::Runtime;
pub use simulated::Simulated;
