//! What the pods on one node take up, and whether there is room for another.

use coracle_model::Text;

use crate::{HostPort, Resources, Template};

#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub requested: Resources,
    /// CPU and memory as scoring counts them: with a little presumed for pods that request none.
    pub(crate) presumed: [i64; 2],
    ports: Vec<HostPort>,
}

/// A resource of which a node has too little left. Amounts are in the units of [`Resources`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortage {
    pub resource: Text,
    pub requested: i64,
    pub used: i64,
    pub allocatable: i64,
}

impl Usage {
    pub fn add(&mut self, pod: &Template) {
        self.merge(pod, i64::wrapping_add);
        self.ports.extend_from_slice(&pod.host_ports);
    }

    pub fn remove(&mut self, pod: &Template) {
        self.merge(pod, i64::wrapping_sub);
        for port in &pod.host_ports {
            if let Some(index) = self.ports.iter().position(|held| held == port) {
                self.ports.swap_remove(index);
            }
        }
    }

    /// Sums wrap, so that removing a pod with absurd requests undoes adding it exactly.
    fn merge(&mut self, pod: &Template, merge: fn(i64, i64) -> i64) {
        self.requested.merge(&pod.requests, merge);
        self.presumed = [0, 1].map(|resource| merge(self.presumed[resource], pod.footprint.placed[resource]));
    }

    /// The first of the pod's host ports that is not free.
    pub fn taken_port<'a>(&self, pod: &'a Template) -> Option<&'a HostPort> {
        pod.host_ports.iter().find(|port| self.ports.iter().any(|held| held.conflicts_with(port)))
    }

    pub fn has_room(&self, pod: &Template, allocatable: &Resources) -> bool {
        let (wanted, used) = (&pod.requests, &self.requested);
        suffices(wanted.pods, used.pods, allocatable.pods)
            && suffices(wanted.cpu, used.cpu, allocatable.cpu)
            && suffices(wanted.memory, used.memory, allocatable.memory)
            && suffices(wanted.ephemeral_storage, used.ephemeral_storage, allocatable.ephemeral_storage)
            && wanted.others.iter().all(|(name, amount)| suffices(*amount, used.get(name), allocatable.get(name)))
    }

    /// Empty exactly where [`Self::has_room`].
    pub fn shortages(&self, pod: &Template, allocatable: &Resources) -> Vec<Shortage> {
        let shortage = |(name, requested): (&str, i64)| {
            let (used, allocatable) = (self.requested.get(name), allocatable.get(name));
            let short = !suffices(requested, used, allocatable);
            short.then(|| Shortage { resource: name.into(), requested, used, allocatable })
        };
        pod.requests.iter().filter_map(shortage).collect()
    }
}

/// A pod that asks for none of a resource fits even on a node that has overcommitted it.
fn suffices(requested: i64, used: i64, allocatable: i64) -> bool {
    requested <= 0 || requested <= allocatable.saturating_sub(used)
}
