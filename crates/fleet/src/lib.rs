//! Instance groups, their providers and the autoscaler.
//!
//! The autoscaler raises a group's target size, or asks for an Instance to be drained. The group controller makes and
//! deletes Instances to match, the drain controller empties their nodes, and the instance controller has a provider run
//! each one. They speak only through those objects, so a restart loses nothing.
//!
//! [`scale_up::plan`] and [`scale_down::plan`] do no I/O, and take a snapshot of any cluster.

mod autoscaler;
mod bins;
mod details;
mod drain;
mod groups;
mod instances;
mod limits;
mod losses;
mod metrics;
mod provider;
mod repairs;
mod reporter;
pub mod scale_down;
pub mod scale_up;
#[cfg(test)]
mod tests;
mod zones;

use std::sync::Arc;

pub use autoscaler::{settled, state_of};
use coracle_api::nodes::Nodes;
use coracle_cache::Cache;
use coracle_model::fleet::{AutoscalerSettings, Cluster};
pub use coracle_node::runtime::Folders;
pub use coracle_node::{Equipment, Stethoscope};
use coracle_reconcile::Context;
pub use details::{NodeDetails, PodDetails};
pub use instances::FINALIZER as INSTANCE_FINALIZER;
pub use limits::Limit;
use provider::Providers;
pub use provider::{LocalSupply, Supply};
use reporter::Reporter;

/// Starts the controllers, the autoscaler and the node agent. They run until the world stops.
///
/// Returns the way to the nodes.
pub fn start(context: &Context, local: LocalSupply, equipment: Equipment) -> Arc<dyn Nodes> {
    let providers = Arc::new(Providers::start(context, local, equipment));
    let agent = providers.agent.clone();
    let reporter = Arc::new(Reporter::new(context));
    instances::start(context, providers.clone());
    groups::start(context, providers.clone(), reporter.clone());
    drain::start(context, reporter.clone());
    autoscaler::start(context, providers, reporter);
    losses::start(context);
    repairs::start(context);
    agent
}

fn settings(cache: &Cache) -> AutoscalerSettings {
    cache.list::<Cluster>("").first().map(|cluster| cluster.spec.cluster_autoscaler.clone()).unwrap_or_default()
}
