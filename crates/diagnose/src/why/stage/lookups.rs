//! The questions that examiners ask about pods.

use std::sync::Arc;

use coracle_model::selector::Selector;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Key, Object, Resource, Text};
use coracle_scheduler::Pod;

use super::{Stage, pods};

impl Stage {
    /// A pod as the scheduler has it, without the claims that the snapshot says too little about.
    pub fn placeable(&self, pod: &Key) -> Option<&Pod> {
        self.pods.placeable(pod)
    }

    /// Whether [`Self::placeable`] has all its claims.
    pub fn sees_claims_of(&self, pod: &Object) -> bool {
        let unseen = pods::unseen_storage(&self.snapshot, &Pod::from_object(pod));
        unseen.iter().for_each(|(_, gap)| _ = self.gaps.borrow_mut().insert(gap.clone()));
        unseen.is_empty()
    }

    pub fn family_of(&self, pod: &Key) -> Key {
        self.pods.family_of(pod).unwrap_or(pod).clone()
    }

    pub fn family(&self, owner: &Key) -> Vec<Typed<PodState>> {
        self.states(self.pods.family(owner))
    }

    pub fn family_has(&self, owner: &Key, is_it: impl Fn(&Typed<PodState>) -> bool) -> bool {
        self.pods.family(owner).filter_map(|key| self.snapshot.object(key)).any(|pod| is_it(&Typed::new(pod.clone())))
    }

    /// One pod of each family that has this kind of owner.
    pub fn one_of_each(&self, owners: Resource) -> Vec<Typed<PodState>> {
        self.states(self.pods.one_of_each(owners))
    }

    pub fn users_of(&self, claim: &Key) -> Vec<Typed<PodState>> {
        self.states(self.pods.users_of(claim))
    }

    /// Finished pods are left out.
    pub fn pods_on(&self, node: &str) -> Vec<Typed<PodState>> {
        let mut keys =
            Vec::from_iter(self.placement.host(node).into_iter().flat_map(|host| &host.pods).map(|pod| &pod.key));
        keys.sort();
        self.states(keys.into_iter())
    }

    pub fn selected(&self, namespace: &Text, selector: &Selector) -> Vec<Typed<PodState>> {
        let matches = |pod: &&Arc<Object>| selector.matches(&pod.meta.labels);
        match self.pods.narrowed_by(namespace, selector) {
            Some(keys) => {
                keys.filter_map(|key| self.snapshot.object(key)).filter(matches).cloned().map(Typed::new).collect()
            }
            None => self.snapshot.objects(Resource::PODS, namespace).filter(matches).cloned().map(Typed::new).collect(),
        }
    }

    fn states<'a>(&self, keys: impl Iterator<Item = &'a Key>) -> Vec<Typed<PodState>> {
        keys.filter_map(|key| self.snapshot.object(key)).cloned().map(Typed::new).collect()
    }
}
