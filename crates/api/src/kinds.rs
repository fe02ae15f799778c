//! The built-in kinds, one to a module.

mod cells;
mod cluster;
mod config_map;
mod controller_revision;
mod daemon_set;
mod deployment;
mod disruption_budget;
mod event;
mod instance;
mod instance_group;
mod keyed_data;
mod lease;
mod machine;
mod namespace;
mod node;
mod pod;
mod priority_class;
mod replica_set;
mod resource_list;
mod role;
mod role_binding;
mod secret;
mod service;
mod service_account;
#[cfg(test)]
mod trial;

use crate::kind::Kind;

pub fn built_in() -> Vec<Kind> {
    vec![
        cluster::kind(),
        config_map::kind(),
        controller_revision::kind(),
        daemon_set::kind(),
        deployment::kind(),
        disruption_budget::kind(),
        event::kind(),
        instance::kind(),
        instance_group::kind(),
        lease::kind(),
        namespace::kind(),
        node::kind(),
        pod::kind(),
        priority_class::kind(),
        replica_set::kind(),
        role::cluster_kind(),
        role::kind(),
        role_binding::cluster_kind(),
        role_binding::kind(),
        secret::kind(),
        service::kind(),
        service_account::kind(),
    ]
}
