//! When each node was last heard from.
//!
//! The times are those at which this process saw a renewal, not those that the renewal states. So a node's clock does
//! not matter, and a cluster that was stopped gives every node its full grace period again.

use std::sync::Arc;
use std::time::Duration;

use coracle_cache::Change;
use coracle_model::time::{self, Timestamp};
use coracle_model::{Object, Resource, Text, World};
use coracle_reconcile::Context;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::Deserialize;

const LEASE_NAMESPACE: &str = "kube-node-lease";

#[derive(Clone, Default)]
pub struct Pulses(Arc<Mutex<FxHashMap<Text, Pulse>>>);

#[derive(Clone, Copy)]
pub(super) struct Pulse {
    pub at: Timestamp,
    /// Of the clock, then.
    offset: Duration,
}

impl Pulse {
    fn now(world: &World) -> Self {
        Self { offset: world.offset(), at: world.now() }
    }

    /// As if the clock had not been advanced since.
    pub fn but_for_skips(self, world: &World) -> Timestamp {
        time::after(self.at, world.offset().saturating_sub(self.offset))
    }
}

impl Pulses {
    pub(super) fn watch(context: &Context) -> Self {
        let pulses = Self::default();
        let (shared, world) = (pulses.clone(), context.world.clone());
        context
            .cache
            .listen(&[Resource::NODES, Resource::LEASES], move |_, change| shared.note(change, Pulse::now(&world)));
        pulses
    }

    /// Takes the place of a renewal of the node's Lease that was `due`.
    pub fn hear(&self, node: &str, due: Timestamp, now: Timestamp) {
        if let Some(last) = self.0.lock().get_mut(node).filter(|last| last.at < due) {
            last.at = now;
        }
    }

    pub(super) fn last(&self, node: &str) -> Option<Pulse> {
        self.0.lock().get(node).copied()
    }

    fn note(&self, change: &Change, now: Pulse) {
        let (key, mut pulses) = (&change.object.key, self.0.lock());
        if key.resource == Resource::LEASES {
            if let Some(last) = pulses.get_mut(&key.name).filter(|_| key.namespace == LEASE_NAMESPACE && renews(change))
            {
                *last = now;
            }
        } else if change.deleted {
            pulses.remove(&key.name);
        } else if renews(change) {
            pulses.insert(key.name.clone(), now);
        }
    }
}

fn renews(change: &Change) -> bool {
    !change.deleted && change.previous.as_ref().is_none_or(|before| stamp(before) != stamp(&change.object))
}

/// What a renewal changes in a Lease or a Node.
fn stamp(object: &Object) -> Option<Text> {
    let stamped = object.view::<Stamped>();
    let ready = stamped.status.conditions.iter().find(|condition| condition.r#type == "Ready");
    ready.map_or(&stamped.spec.renew_time, |ready| &ready.last_heartbeat_time).clone()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stamped {
    spec: LeaseSpec,
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    renew_time: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: Text,
    last_heartbeat_time: Option<Text>,
}
