//! What the agent asks of whatever runs its containers.

mod node;
mod task;

use std::net::Ipv4Addr;
use std::sync::Arc;

use coracle_api::Result;
use coracle_api::nodes::{Entry, Log, LogOptions, Pending, Ports, Session, Usage};
use coracle_model::faults::LogLine;
use coracle_model::{Object, Quantity};
use futures_util::future;
pub use node::{Check, Identity, Joining, NodeImage, Verdict};
pub(crate) use task::Event;
pub use task::{Effects, Grace, Launched, Progress, Pull, Report, Resizing, Task, User};

pub use crate::admission::SAFE_SYSCTLS;
pub use crate::disks::{ClaimedVolume, Folders, Hitch, StorageTimes};
pub use crate::network::AddressPlan;
pub use crate::pod::{Container, ContainerKind, Exit, Requirements, Workload, label};

/// The agent decides what should run, and the runtime makes it so.
///
/// No call may block, and each is repeated at will. Slow work, such as a pull, goes on in the background while the
/// call reports the present state; the runtime has it made again through [`Joining::pods`] or [`Effects::wake_at`].
///
/// The defaults suit a runtime that keeps no state.
pub trait Runtime: Send + Sync + 'static {
    fn identity(&self) -> &Identity;

    /// Makes the node, or takes over the one that an earlier process has left. No call about its pods comes before.
    fn join(&self, _node: Joining) -> Pending<()> {
        Box::pin(future::ok(()))
    }

    /// Finishes and releases those of the node's pods that ended before the agent served it.
    fn prune(&self, _node: &str) {}

    /// Removes all that is left of the node, which need not have joined.
    fn leave(&self, _node: &str) -> Pending<()> {
        Box::pin(future::ok(()))
    }

    fn images(&self) -> Vec<NodeImage> {
        Vec::new()
    }

    /// In all of the node's containers, where that is measured. It is asked at each heartbeat.
    fn memory_in_use(&self, _node: &str) -> Option<Quantity> {
        None
    }

    /// Whether a claim's volume is ready for [`Self::prepare`].
    fn mount(&self, volume: &ClaimedVolume) -> std::result::Result<(), Hitch>;

    /// Sees to the pod's volumes and to its sandbox, and returns whether they are ready. It tells of its failures
    /// in events, and tries again by itself.
    fn prepare(&self, _pod: &Arc<Object>, _address: Ipv4Addr) -> bool {
        true
    }

    /// Whether the sandbox of a pod that had one is gone, with its containers, as after a reboot.
    fn has_lost(&self, _pod: &Object) -> bool {
        false
    }

    /// Sees to the image, as its pull policy says. It comes before each attempt; the agent backs off from a failure.
    fn pull(&self, task: &Task, effects: &mut Effects) -> Pull;

    /// Starts this attempt, unless it has been started before, gives it its resources, and reports on it.
    fn run(&self, task: &Task, effects: &mut Effects) -> Report;

    /// Asks this attempt to end, and kills it when its grace is over.
    fn stop(&self, task: &Task, grace: Grace, effects: &mut Effects) -> Option<Exit>;

    /// Of an attempt that runs or has ended.
    fn logs(&self, task: &Task, options: &LogOptions) -> Result<Log>;

    /// See [`coracle_api::nodes::Nodes::enter`].
    fn enter(&self, pod: &Object, entry: &Entry) -> Result<Pending<Session>>;

    fn ports(&self, pod: &Object) -> Result<Arc<dyn Ports>>;

    /// Of an attempt that runs, over the last [`Identity::usage_window`].
    fn usage(&self, task: &Task) -> Option<Usage>;

    /// The latest outcome of one of the problem detector's custom plugins.
    ///
    /// An API object names the program, so it may run inside the node alone, and never on the host. A runtime
    /// that runs it keeps its [`Check::interval`], and tells of each outcome through [`Joining::problems`].
    fn check(&self, check: &Check) -> Verdict;

    /// Has the node follow these logs and no others, and returns their latest lines, numbered from 1. Those up to
    /// `read` are only wanted for patterns that span lines.
    fn follow(&self, _node: &str, _logs: &[&str], _read: i64) -> Vec<LogLine> {
        Vec::new()
    }

    /// The pod has finished: all but its logs may go.
    fn finish(&self, _pod: &Object) {}

    /// Whether a pod that has finished must stay, as a driver still has a volume published for it.
    fn awaits_unmount(&self, _pod: &Object) -> bool {
        false
    }

    /// The pod or its machine is gone: whatever is left of it is killed and removed.
    fn release(&self, _pod: &Object) {}
}
