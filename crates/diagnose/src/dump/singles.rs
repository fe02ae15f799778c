//! Objects that come one by one, as people write or paste them, and may still make a whole cluster.

use std::collections::BTreeSet;

use coracle_model::json::Json;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Resource, conditions};

use crate::Snapshot;

/// One of these says nothing of the others: a report leaves out those that do not matter to it.
const INCIDENTAL: [Resource; 4] =
    [Resource::CONFIG_MAPS, Resource::SECRETS, Resource::SERVICE_ACCOUNTS, Resource::ENDPOINT_SLICES];

/// Takes the `kinds` that came so for whole, if nodes and pods are among them, and no pod tells of further nodes.
pub fn cover(snapshot: &mut Snapshot, kinds: &BTreeSet<Resource>) {
    if !(kinds.contains(&Resource::NODES) && kinds.contains(&Resource::PODS) && is_a_cluster(snapshot)) {
        return;
    }
    for resource in kinds.iter().copied().filter(|it| !INCIDENTAL.contains(it)) {
        let namespaces = BTreeSet::from_iter(snapshot.objects(resource, "").map(|it| it.namespace().clone()));
        namespaces.into_iter().for_each(|namespace| snapshot.widen(resource, namespace));
    }
}

fn is_a_cluster(snapshot: &Snapshot) -> bool {
    let nodes = snapshot.objects(Resource::NODES, "").count();
    let agrees = |pod: Typed<PodState>| match pod.node_name.as_str() {
        "" => nodes_tried(&pod).is_none_or(|tried| tried <= nodes),
        node => snapshot.object(&Resource::NODES.key("", node)).is_some(),
    };
    snapshot.list("").all(agrees)
}

/// The scheduler says `0/3 nodes are available`.
fn nodes_tried(pod: &Typed<PodState>) -> Option<usize> {
    let manifest = pod.object.to_value();
    let said = conditions::find(&manifest["status"], "PodScheduled")?["message"].text();
    said.strip_prefix("0/")?.split(' ').next()?.parse().ok()
}
