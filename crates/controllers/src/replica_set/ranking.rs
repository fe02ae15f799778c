//! Which pods a shrinking ReplicaSet gives up first.

use std::cmp::Reverse;

use coracle_model::Text;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::Phase;
use rustc_hash::FxHashMap;

use crate::annotations::Annotated;
use crate::pods::Pod;

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// The least goes first. Earlier fields decide.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Worth {
    is_bound: bool,
    progress: u8,
    is_ready: bool,
    deletion_cost: i32,
    relatives_on_node: Reverse<usize>,
    ready_for: Option<u32>,
    restarts: Reverse<i32>,
    age: Option<u32>,
    uid: Text,
}

/// `relatives` are the pods of the whole workload, which should stay spread over its nodes.
pub fn sort_for_deletion(pods: &mut [Pod], relatives: &[Pod], now: Timestamp) {
    let mut crowding: FxHashMap<&Text, usize> = FxHashMap::default();
    for relative in relatives.iter().filter(|relative| relative.is_active()) {
        *crowding.entry(&relative.node_name).or_default() += 1;
    }
    // Ages count by their power of two, so that among pods of about one age the UID picks at random.
    let magnitude = |since: Option<Timestamp>| time::between(since?, now).as_nanos().checked_ilog2();
    pods.sort_by_cached_key(|pod| Worth {
        is_bound: !pod.node_name.is_empty(),
        progress: match pod.phase {
            Phase::Running => 2,
            Phase::Unknown => 1,
            _ => 0,
        },
        is_ready: pod.ready,
        deletion_cost: Annotated::of(&pod.object).number(DELETION_COST).unwrap_or(0),
        relatives_on_node: Reverse(crowding.get(&pod.node_name).copied().unwrap_or(0)),
        ready_for: magnitude(pod.ready_changed.filter(|_| pod.ready)),
        restarts: Reverse(pod.restarts),
        age: magnitude(pod.meta().creation_timestamp),
        uid: pod.meta().uid.clone(),
    });
}
