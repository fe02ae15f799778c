//! The volume filters: what one pod's claims ask of a node, and which volumes they would get there.

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_model::views::Typed;
use coracle_model::{Key, Labels, Object, Text};

use crate::snapshot::Inventory;
use crate::storage::{Claim, Class, Mount, Volume, ZONE};
use crate::{ClaimCause, ClaimProblem, Host, Node, Pod, VolumeRefusal};

/// Each label that can tie a volume to a place, and its newer name.
const PLACE_LABELS: [(&str, &str); 4] = [
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    (ZONE, ZONE),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
];

/// What is to become of a claim that has waited for its consumer.
#[derive(Clone)]
pub struct Choice {
    pub claim: Arc<Object>,
    /// Nothing where one is to be provisioned.
    pub volume: Option<Arc<Object>>,
}

/// Worked out anew for each pod, as no two have the same claims for long.
#[derive(Default)]
pub struct Volumes {
    bound: Vec<Typed<Volume>>,
    /// The smallest request first.
    open: Vec<OpenClaim>,
    /// Each ReadWriteOncePod claim with each other pod that uses it.
    rivals: Vec<(Key, Key)>,
    exclusive: Vec<Key>,
    /// By driver.
    attached: BTreeSet<(Text, Key)>,
}

struct OpenClaim {
    claim: Typed<Claim>,
    class: Typed<Class>,
    selected_node: Option<Text>,
    /// In the order of preference.
    candidates: Vec<Typed<Volume>>,
}

impl Volumes {
    /// Of several problems, it returns the one that upstream finds first.
    pub fn new(inventory: &Inventory, pod: &Pod) -> Result<Self, ClaimProblem> {
        let problem = |claim: &Key, cause| ClaimProblem { claim: claim.clone(), cause };
        if let Some(mount) = pod.mounts.iter().find(|it| !it.ephemeral && !inventory.claims.contains_key(&it.claim)) {
            return Err(problem(&mount.claim, ClaimCause::Missing));
        }
        let mut claims = Vec::<&Typed<Claim>>::new();
        for mount in &pod.mounts {
            let claim = usable_claim(inventory, pod, mount).map_err(|cause| problem(&mount.claim, cause))?;
            claims.extend(claims.iter().all(|known| known.key() != claim.key()).then_some(claim));
        }
        let mut volumes = Self::default();
        for claim in claims.iter().filter(|claim| !claim.is_bound()) {
            let open = OpenClaim::new(inventory, claim).ok_or_else(|| problem(claim.key(), ClaimCause::Unbound))?;
            volumes.open.push(open);
        }
        volumes.open.sort_by_key(|open| open.claim.request());
        for claim in claims {
            let (key, name) = (claim.key(), &claim.spec.volume_name);
            if claim.is_bound() {
                let missing = || problem(key, ClaimCause::VolumeMissing(name.clone()));
                volumes.bound.push(inventory.shelf.get(name).ok_or_else(missing)?.clone());
            }
            if claim.has_mode("ReadWriteOncePod") {
                let others = inventory.users.of(key).filter(|user| **user != pod.key);
                volumes.rivals.extend(others.map(|user| (key.clone(), user.clone())));
                volumes.exclusive.push(key.clone());
            }
            volumes.attached.extend(inventory.driver_of(key).map(|driver| (driver.into(), key.clone())));
        }
        Ok(volumes)
    }

    /// `moved` are the pods that a trial has put on the host (1) or taken off it (-1).
    pub fn check(&self, inventory: &Inventory, host: &Host, moved: &[(&Pod, i64)]) -> Result<(), VolumeRefusal> {
        let shift = |pod: &Key| moved.iter().filter(|(it, _)| it.key == *pod).map(|(_, count)| count).sum::<i64>();
        let arrived = || moved.iter().map(|(pod, _)| *pod).filter(|pod| shift(&pod.key) > 0);
        let staying = self.rivals.iter().map(|(claim, pod)| (claim, pod)).filter(|(_, pod)| shift(pod) >= 0);
        let coming = arrived().flat_map(|pod| pod.mounts.iter().map(move |mount| (&mount.claim, &pod.key)));
        if let Some((claim, holder)) = staying.chain(coming).find(|(claim, _)| self.exclusive.contains(claim)) {
            return Err(VolumeRefusal::InUse { claim: claim.clone(), holder: holder.clone() });
        }
        let present = host.pods.iter().filter(|pod| !pod.mounts.is_empty() && shift(&pod.key) >= 0).chain(arrived());
        self.check_limits(inventory, &host.node, present.flat_map(|pod| &pod.mounts).map(|mount| &mount.claim))?;

        let labels = &host.node.labels;
        let unreachable = self.bound.iter().find(|volume| !volume.reaches(labels)).map(|volume| volume.name().clone());
        let unserved = self.choose(&host.node).err().cloned();
        if unreachable.is_some() || unserved.is_some() {
            return Err(VolumeRefusal::Binding { unreachable, unserved });
        }
        let elsewhere = self.bound.iter().find(|volume| !is_in_place(&volume.meta().labels, labels));
        elsewhere.map_or(Ok(()), |volume| Err(VolumeRefusal::Zone { volume: volume.name().clone() }))
    }

    fn check_limits<'a>(
        &self,
        inventory: &Inventory,
        node: &Node,
        present: impl Iterator<Item = &'a Key> + Clone,
    ) -> Result<(), VolumeRefusal> {
        for (driver, _) in &self.attached {
            let could_exceed = |limit: &usize| present.clone().count() + self.attached.len() > *limit;
            let Some(limit) = inventory.attach_limit(node, driver).filter(could_exceed) else { continue };
            let held: BTreeSet<_> =
                present.clone().filter(|claim| inventory.driver_of(claim) == Some(driver.as_str())).collect();
            let added = self.attached.iter().filter(|(its, claim)| its == driver && !held.contains(claim)).count();
            if added > 0 && held.len() + added > limit {
                return Err(VolumeRefusal::AttachLimit { driver: driver.clone(), limit });
            }
        }
        Ok(())
    }

    /// A choice for each unbound claim, or the first claim that can have none on this node.
    pub fn choose(&self, node: &Node) -> Result<Vec<Choice>, &Key> {
        let mut choices = Vec::<Choice>::new();
        for OpenClaim { claim, class, selected_node, candidates } in &self.open {
            let is_taken = |it: &Typed<Volume>| choices.iter().flat_map(|it| &it.volume).any(|v| v.key == *it.key());
            let volume = candidates.iter().find(|volume| volume.reaches(&node.labels) && !is_taken(volume));
            let is_wanted_here = selected_node.as_ref().is_none_or(|selected| *selected == node.name);
            if volume.is_none() && !(is_wanted_here && class.provisions() && class.allows(&node.labels)) {
                return Err(claim.key());
            }
            choices.push(Choice { claim: claim.object.clone(), volume: volume.map(|it| it.object.clone()) });
        }
        Ok(choices)
    }
}

fn usable_claim<'a>(inventory: &'a Inventory, pod: &Pod, mount: &Mount) -> Result<&'a Typed<Claim>, ClaimCause> {
    let claim = inventory.claims.get(&mount.claim).ok_or(ClaimCause::NotCreatedYet)?;
    if claim.status.phase == "Lost" {
        Err(ClaimCause::Lost(claim.spec.volume_name.clone()))
    } else if claim.meta().is_terminating() {
        Err(ClaimCause::Terminating)
    } else if !mount.accepts(&claim.object, &pod.uid) {
        Err(ClaimCause::NotOwnedBy(pod.key.clone()))
    } else {
        Ok(claim)
    }
}

impl OpenClaim {
    /// Nothing for a claim that is not the scheduler's to bind.
    fn new(inventory: &Inventory, claim: &Typed<Claim>) -> Option<Self> {
        let class = inventory.classes.get(claim.class());
        let class = class.filter(|class| class.waits_for_consumer() && claim.spec.volume_name.is_empty())?;
        let selected_node = inventory.selected_node(claim).cloned();
        let candidates = match inventory.shelf.meant_for(claim) {
            _ if selected_node.is_some() => Vec::new(),
            Some(volume) => vec![volume.clone()],
            None => inventory.shelf.suiting(claim).cloned().collect(),
        };
        Some(Self { claim: claim.clone(), class: class.clone(), selected_node, candidates })
    }
}

/// A node that says nothing of its place is taken to be in a cluster of one zone.
pub(crate) fn is_in_place(volume: &Labels, node: &Labels) -> bool {
    let agrees = |(key, newer): &(&str, &str)| {
        let own = || node.get(key).or_else(|| node.get(newer));
        volume.get(key).is_none_or(|places| own().is_some_and(|own| places.split("__").any(|it| it.trim() == own)))
    };
    PLACE_LABELS.iter().all(agrees) || PLACE_LABELS.iter().all(|(key, _)| !node.contains(key))
}
