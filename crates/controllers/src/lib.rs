//! The built-in controllers, one to a module.

mod annotations;
mod cron_job;
mod daemon_set;
mod deployment;
mod disruption;
mod endpoints;
mod event_expiry;
mod family;
mod garbage_collector;
#[cfg(test)]
mod histories;
mod history;
mod horizontal_pod_autoscaler;
mod job;
mod job_expiry;
mod load_balancer;
mod namespace;
mod node_lifecycle;
mod pod_collector;
mod pods;
mod replica_set;
mod resource_quota;
mod role_aggregation;
mod root_ca;
mod service_account;
mod stateful_set;
mod storage_protection;
mod taint_eviction;
mod template;
mod token_secret;
#[cfg(test)]
mod trial;
mod volumes;
mod writes;

use coracle_reconcile::Context;
pub use node_lifecycle::Pulses;
pub use volumes::standard_class;

/// Runs every controller until the world stops. `root_ca` is the PEM to publish in each namespace, if there is one.
pub fn start(context: &Context, root_ca: Option<&str>) -> Pulses {
    service_account::start(context);
    if let Some(pem) = root_ca {
        root_ca::start(context, pem);
        token_secret::start(context, pem);
    }
    role_aggregation::start(context);
    namespace::start(context);
    garbage_collector::start(context);
    event_expiry::start(context);
    let pulses = node_lifecycle::start(context);
    taint_eviction::start(context);
    pod_collector::start(context);
    replica_set::start(context);
    deployment::start(context);
    daemon_set::start(context);
    job::start(context);
    job_expiry::start(context);
    cron_job::start(context);
    stateful_set::start(context);
    endpoints::start(context);
    load_balancer::start(context);
    horizontal_pod_autoscaler::start(context);
    disruption::start(context);
    resource_quota::start(context);
    storage_protection::start(context);
    volumes::start(context);
    pulses
}

/// Runs only those that finish a deletion: of an owner's dependents, of a namespace's contents, and of unused claims.
pub fn start_collectors(context: &Context) {
    namespace::start(context);
    garbage_collector::start(context);
    storage_protection::start(context);
}
