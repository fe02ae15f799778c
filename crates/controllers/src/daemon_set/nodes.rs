//! Which nodes suit a daemon, and which of its pods belong to each.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_model::views::{NodeState, TaintEffect};
use coracle_model::{Resource, Text};
use coracle_reconcile::{Context, Queue};
use coracle_scheduler::Node;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;

use crate::pods::Pod;

#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    Wanted,
    /// A pod that is there may stay, but none is added.
    Tolerated,
    Unwanted,
}

/// A node, as one DaemonSet sees it.
pub struct Site {
    pub node: Text,
    pub fit: Fit,
    /// Bound ones first, then the oldest. Within one second, the ready one is taken for the older.
    pub pods: Vec<Pod>,
}

/// Of each node, its name, labels and taints.
#[derive(Clone, Default)]
pub struct Nodes(Arc<Mutex<BTreeMap<Text, Arc<Node>>>>);

impl Nodes {
    /// Queues every DaemonSet when a node comes, goes, or changes its labels or taints.
    pub fn watch(context: &Context, queue: &Queue) -> Self {
        let nodes = Self::default();
        let (shared, queue) = (nodes.clone(), queue.clone());
        context.cache.listen(&[Resource::NODES], move |cache, change| {
            let (name, mut nodes) = (change.object.name(), shared.0.lock());
            let current = change.current().map(|node| {
                let (labels, taints) = (node.meta.labels.clone(), node.view::<NodeState>().spec.taints.clone());
                Arc::new(Node { name: name.clone(), labels, taints, ..Node::default() })
            });
            let known = match &current {
                Some(node) => nodes.insert(name.clone(), node.clone()),
                None => nodes.remove(name),
            };
            if known != current {
                cache.objects(Resource::DAEMON_SETS, "").iter().for_each(|set| queue.add(set.key.clone()));
            }
        });
        nodes
    }

    /// One for each node, and one for each missing node that an unbound pod waits for.
    pub fn sites(&self, daemon: &coracle_scheduler::Pod, pods: &[Pod]) -> Vec<Site> {
        let mut by_node: FxHashMap<Text, Vec<Pod>> = FxHashMap::default();
        for pod in pods {
            let node = if pod.node_name.is_empty() {
                pod.object.view::<Destination>().0.clone()
            } else {
                Some(pod.node_name.clone())
            };
            node.into_iter().for_each(|node| by_node.entry(node).or_default().push(pod.clone()));
        }
        by_node.values_mut().for_each(|pods| {
            pods.sort_by_key(|pod| (pod.node_name.is_empty(), pod.meta().creation_timestamp, !pod.ready))
        });
        let nodes: Vec<_> = self.0.lock().values().cloned().collect();
        let site = |node: &Arc<Node>| Site {
            node: node.name.clone(),
            fit: fit(daemon, node),
            pods: by_node.remove(&node.name).unwrap_or_default(),
        };
        let mut sites: Vec<_> = nodes.iter().map(site).collect();
        // The bound pods of a missing node are the pod collector's.
        for (node, mut pods) in by_node {
            pods.retain(|pod| pod.node_name.is_empty());
            sites.push(Site { node, fit: Fit::Unwanted, pods });
        }
        sites
    }
}

fn fit(daemon: &coracle_scheduler::Pod, node: &Node) -> Fit {
    let mut evicting = node.taints.iter().filter(|taint| taint.effect == TaintEffect::NoExecute);
    if !daemon.matches_node(node) || evicting.any(|taint| !taint.is_tolerated_by(&daemon.tolerations)) {
        Fit::Unwanted
    } else if node.untolerated_taint(&daemon.tolerations).is_some() {
        Fit::Tolerated
    } else {
        Fit::Wanted
    }
}

/// The node that an unbound pod's affinity pins it to.
#[derive(Default, Deserialize)]
#[serde(from = "Value")]
struct Destination(Option<Text>);

impl From<Value> for Destination {
    fn from(pod: Value) -> Self {
        let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let field = &required["nodeSelectorTerms"][0]["matchFields"][0];
        Self(field["values"][0].as_str().filter(|_| field["operator"] == "In").map(Text::from))
    }
}
