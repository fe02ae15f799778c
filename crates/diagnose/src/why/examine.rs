//! Which examiner an object has, and which other objects may suffer for it.

use std::collections::BTreeSet;

use coracle_model::views::{PodState, Typed};
use coracle_model::{Key, Object, Resource};
use coracle_scheduler::storage::{Claim, VOLUMES, Volume};

use super::budgets::{self, Standing};
use super::stage::Stage;
use super::trouble::{Lead, Outlook, Trouble};
use super::{claims, groups, nodes, pods, services, terminating, workloads};

pub fn object(stage: &mut Stage, key: &Key) -> Option<Trouble> {
    let object = stage.snapshot.object(key).cloned();
    match (key.resource, &object) {
        (_, Some(object)) if object.meta.is_terminating() => Some(terminating::examine(stage, object)),
        (Resource::INSTANCE_GROUPS, _) => groups::examine(stage, &key.name),
        (_, None) => workloads::examine_implied(stage, key),
        (Resource::PODS, Some(pod)) => pods::examine(stage, pod),
        (Resource::NODES, Some(node)) => nodes::examine(stage, node),
        (Resource::INSTANCES, Some(instance)) => groups::examine_instance(instance),
        (Resource::DISRUPTION_BUDGETS, Some(budget)) => budgets::examine(stage, budget),
        (Resource::PERSISTENT_VOLUME_CLAIMS, Some(claim)) => claims::examine(stage, claim),
        (Resource::PERSISTENT_VOLUMES, Some(volume)) => claims::examine_volume(stage, volume),
        (Resource::SERVICES, Some(service)) => services::examine(stage, service),
        (Resource::API_SERVICES, Some(service)) => services::examine_api(stage, service),
        (Resource::JOBS, Some(job)) => workloads::batch::examine_job(stage, job),
        (Resource::CRON_JOBS, Some(schedule)) => workloads::batch::examine_cron_job(stage, schedule),
        (resource, Some(workload)) if workloads::REPLICATED.contains(&resource) => workloads::examine(stage, workload),
        (_, Some(owner)) => workloads::examine_owner(stage, owner),
    }
}

/// The kinds that have an examiner of their own, besides [`workloads::REPLICATED`].
const UNDERSTOOD: [Resource; 12] = [
    Resource::INSTANCE_GROUPS,
    Resource::PODS,
    Resource::NODES,
    Resource::INSTANCES,
    Resource::DISRUPTION_BUDGETS,
    Resource::PERSISTENT_VOLUME_CLAIMS,
    Resource::PERSISTENT_VOLUMES,
    Resource::SERVICES,
    Resource::API_SERVICES,
    Resource::JOBS,
    Resource::CRON_JOBS,
    Resource::NAMESPACES,
];

/// For a kind of which "nothing is wrong" would claim too much.
pub fn caveat(resource: Resource) -> Option<String> {
    let is_understood = UNDERSTOOD.contains(&resource) || workloads::REPLICATED.contains(&resource);
    (!is_understood).then(|| {
        "Of this kind, only its deletion and what it owns are examined, and not its spec or status.".to_owned()
    })
}

/// Whether anything is amiss with it that will not pass by itself.
pub fn is_stuck(stage: &mut Stage, key: &Key) -> bool {
    let (mut seen, mut next) = (BTreeSet::from([key.clone()]), vec![key.clone()]);
    while let Some(key) = next.pop() {
        for lead in object(stage, &key).into_iter().flat_map(|trouble| trouble.leads) {
            match lead {
                Lead::Cause(cause) if cause.outlook == Outlook::Stuck => return true,
                Lead::See(other) if seen.insert(other.clone()) => next.push(other),
                _ => {}
            }
        }
    }
    false
}

/// What has been replaced is history, and its owner says whether it matters.
pub fn is_worth_a_look(object: &Object) -> bool {
    let is_owned = object.meta.controller().is_some();
    object.meta.is_terminating()
        || match object.key.resource {
            Resource::REPLICA_SETS | Resource::JOBS => !is_owned,
            Resource::PODS => !is_owned || !object.view::<PodState>().phase.is_finished(),
            Resource::EVENTS => false,
            _ => true,
        }
}

/// An object that is well may still hold others up, as a pod does its node's drain.
#[derive(Default)]
pub struct Bystanders {
    pub objects: BTreeSet<Key>,
    /// Only causes at these objects are the fault of the one that was asked about.
    pub culprits: BTreeSet<Key>,
}

impl Bystanders {
    pub fn of(stage: &Stage, key: &Key) -> Self {
        let (namespace, name) = (&key.namespace, &key.name);
        match key.resource {
            Resource::PODS => Self::of_pods(stage, &Vec::from_iter(stage.snapshot.get(namespace, name))),
            Resource::DISRUPTION_BUDGETS => {
                let objects = Standing::of(stage, key).map(|it| nodes_of(&it.pods).collect()).unwrap_or_default();
                Self { objects, culprits: [key.clone()].into() }
            }
            Resource::PERSISTENT_VOLUME_CLAIMS => Self::of_claim(stage, key),
            Resource::PERSISTENT_VOLUMES => {
                let claim = stage.snapshot.get::<Volume>("", name).and_then(|volume| volume.claim());
                claim.map(|claim| Self::of_claim(stage, &claim)).unwrap_or_default()
            }
            _ => Self::of_pods(stage, &stage.family(key)),
        }
    }

    fn of_pods(stage: &Stage, pods: &[Typed<PodState>]) -> Self {
        let budgets = BTreeSet::from_iter(pods.iter().flat_map(|pod| budgets::covering(stage, &pod.object)));
        Self {
            objects: nodes_of(pods).chain(budgets.iter().cloned()).collect(),
            culprits: pods.iter().map(|pod| stage.family_of(pod.key())).chain(budgets).collect(),
        }
    }

    fn of_claim(stage: &Stage, key: &Key) -> Self {
        let claim = stage.snapshot.get::<Claim>(&key.namespace, &key.name);
        let volume = claim.map(|claim| VOLUMES.key("", claim.spec.volume_name.clone()));
        Self {
            objects: stage.users_of(key).iter().map(|pod| pod.key().clone()).collect(),
            culprits: volume.into_iter().chain([key.clone()]).collect(),
        }
    }
}

fn nodes_of(pods: &[Typed<PodState>]) -> impl Iterator<Item = Key> {
    pods.iter().filter(|pod| !pod.node_name.is_empty()).map(|pod| Resource::NODES.key("", pod.node_name.clone()))
}
