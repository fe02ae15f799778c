//! First-fit packing, with the scheduler's filters as the test of what fits.

use std::collections::BTreeSet;

use coracle_model::{Key, Text};
use coracle_scheduler::{Node, Pod, Resources, SharedTemplate, Snapshot};

use super::{Group, Obstacle};

/// Adds a node, and a pod of each DaemonSet that belongs on it and is not there yet.
pub fn add_with_daemons(snapshot: &mut Snapshot, node: Node, daemons: &[Pod]) {
    let name = node.name.clone();
    let belongs = |daemon: &&Pod| daemon.matches_node(&node) && node.untolerated_taint(&daemon.tolerations).is_none();
    let mut missing: Vec<_> = daemons.iter().filter(belongs).collect();
    snapshot.add_node(node);
    let present = snapshot.host(&name).map_or(&[][..], |host| &host.pods);
    missing.retain(|daemon| {
        !present.iter().any(|pod| pod.namespace == daemon.namespace && pod.controller == daemon.controller)
    });
    for daemon in missing {
        // No real pod has a space in its name.
        snapshot.add_pod(daemon.sibling(format!("{} on {name}", daemon.key.name)), &name);
    }
}

/// Takes a node out together with its pods.
fn remove_with_pods(snapshot: &mut Snapshot, node: &str) {
    let pods: Vec<Key> = snapshot.host(node).iter().flat_map(|host| &host.pods).map(|pod| pod.key.clone()).collect();
    pods.iter().for_each(|pod| drop(snapshot.remove_pod(pod)));
    snapshot.remove_node(node);
}

/// Nodes to fill. Where pods of one template come in a row, a node that has refused one is not asked about the next.
pub struct Bins {
    nodes: Vec<Text>,
    /// The template of the last pod, and the first node that has not refused it.
    last: Option<(SharedTemplate, usize)>,
    /// Whether any node took that pod.
    last_fitted: bool,
}

impl Bins {
    pub fn new(nodes: Vec<Text>) -> Self {
        Self { nodes, last: None, last_fitted: false }
    }

    /// Puts the pod on a node where it fits, if there is one.
    pub fn put(&mut self, snapshot: &mut Snapshot, pod: &Pod) -> Option<Text> {
        let start = self.last.as_ref().filter(|(template, _)| template == pod.template()).map_or(0, |(_, next)| *next);
        let (refused, untried) = self.nodes.split_at(start.min(self.nodes.len()));
        // A sibling that has been placed since may have evened out the skew, or drawn the pod to its node.
        let may_relent = self.last_fitted && !(pod.spread.is_empty() && pod.affinity.is_empty());
        let node = snapshot.first_fit(pod, untried.iter().chain(refused.iter().take_while(|_| may_relent)));
        let next = node.and_then(|node| self.nodes.element_offset(node)).unwrap_or(self.nodes.len());
        (self.last, self.last_fitted) = (Some((pod.template().clone(), next)), node.is_some());
        node.inspect(|node| snapshot.add_pod(pod.clone(), node)).cloned()
    }
}

/// What one group would do for the pods.
pub struct Offer<'a> {
    pub group: &'a Group<'a>,
    pub nodes: usize,
    /// One for each pod.
    pub outcomes: Vec<Result<(), Obstacle>>,
    /// The share of the new nodes' CPU that the pods leave idle, plus that of their memory.
    pub waste: f64,
}

impl<'a> Offer<'a> {
    /// It leaves the snapshot as it was.
    pub fn of(group: &'a Group, snapshot: &mut Snapshot, daemons: &[Pod], pods: &[Pod]) -> Self {
        let zones = BTreeSet::from_iter(&group.next_zones).len();
        let mut trial = Trial { group, snapshot, daemons, zones, bins: Bins::new(Vec::new()) };
        let mut outcomes: Vec<Result<(), Obstacle>> = Vec::with_capacity(pods.len());
        let mut requested = Resources::default();
        for (index, pod) in pods.iter().enumerate() {
            let outcome = match outcomes.last() {
                Some(Err(obstacle)) if pods[index - 1].template() == pod.template() => Err(obstacle.clone()),
                _ => trial.put(pod).inspect(|()| requested.merge(&pod.requests, i64::saturating_add)),
            };
            outcomes.push(outcome);
        }
        let nodes = trial.bins.nodes.len();
        let mut offered = Resources::default();
        for host in trial.bins.nodes.iter().filter_map(|node| trial.snapshot.host(node)) {
            offered.merge(&host.node.allocatable, i64::saturating_add);
        }
        trial.shrink_to(0);
        let idle = |requested: i64, offered: i64| 1.0 - requested as f64 / offered.max(1) as f64;
        Self {
            group,
            nodes,
            outcomes,
            waste: idle(requested.cpu, offered.cpu) + idle(requested.memory, offered.memory),
        }
    }
}

struct Trial<'a> {
    group: &'a Group<'a>,
    snapshot: &'a mut Snapshot,
    daemons: &'a [Pod],
    /// How many zones the group can still grow in.
    zones: usize,
    bins: Bins,
}

impl Trial<'_> {
    /// A group adds nodes zone by zone, so a pod that needs one zone may have to bring nodes in others with it.
    fn put(&mut self, pod: &Pod) -> Result<(), Obstacle> {
        if self.bins.put(self.snapshot, pod).is_some() {
            return Ok(());
        }
        let size = self.bins.nodes.len();
        let (mut tried, mut obstacle) = (BTreeSet::new(), Obstacle::MaxSize);
        for zone in self.group.next_zones.iter().skip(size) {
            let name = Text::from(format!("new node {} of {}", self.bins.nodes.len() + 1, self.group.name));
            add_with_daemons(self.snapshot, (self.group.foresee)(&name, zone), self.daemons);
            self.bins.nodes.push(name.clone());
            match self.snapshot.check(pod, &name) {
                Ok(()) => return self.bins.put(self.snapshot, pod).map(drop).ok_or(obstacle),
                Err(refusal) => obstacle = Obstacle::Refused(refusal),
            }
            if tried.insert(zone) && tried.len() == self.zones {
                break;
            }
        }
        self.shrink_to(size);
        Err(obstacle)
    }

    fn shrink_to(&mut self, size: usize) {
        self.bins.nodes.drain(size..).for_each(|node| remove_with_pods(self.snapshot, &node));
    }
}
