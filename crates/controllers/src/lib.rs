//! The built-in controllers, one to a module.

mod annotations;
mod deployment;
mod disruption;
mod family;
mod garbage_collector;
mod namespace;
mod pods;
mod replica_set;
mod resource_quota;
mod service_account;
mod storage_protection;
mod template;
#[cfg(test)]
mod trial;
mod writes;

use coracle_reconcile::Context;

/// Runs every controller until the world stops.
pub fn start(context: &Context) {
    service_account::start(context);
    namespace::start(context);
    garbage_collector::start(context);
    replica_set::start(context);
    deployment::start(context);
    disruption::start(context);
    resource_quota::start(context);
    storage_protection::start(context);
}
