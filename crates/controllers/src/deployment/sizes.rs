//! Decides how large each of a Deployment's ReplicaSets should be.

use std::cmp::Reverse;

use coracle_model::Text;

use super::Set;
use super::view::Deployment;

/// What the Deployment asked for when it last sized a set, and that with its surge.
pub const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
pub const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";

/// A set, and the size that it should have.
pub type Resize = (Set, i64);

pub struct Sets {
    /// The one that has the Deployment's template.
    pub new: Option<Set>,
    /// Oldest first.
    pub old: Vec<Set>,
}

impl Sets {
    pub fn new(deployment: &Deployment, mut sets: Vec<Set>) -> Self {
        sets.sort_by_key(seniority);
        let new = sets.iter().position(|set| set.spec.template == deployment.spec.template);
        Self { new: new.map(|place| sets.remove(place)), old: sets }
    }

    pub fn all(&self) -> impl Iterator<Item = &Set> {
        self.old.iter().chain(&self.new)
    }

    pub fn sum(&self, count: fn(&Set) -> i64) -> i64 {
        self.all().map(count).sum()
    }

    pub fn update(&mut self, updated: Set) {
        if let Some(set) = self.old.iter_mut().chain(&mut self.new).find(|set| set.key() == updated.key()) {
            *set = updated;
        }
    }

    pub fn are_observed(&self) -> bool {
        self.all().all(is_observed)
    }

    pub fn were_sized_for_other_than(&self, replicas: i64) -> bool {
        self.active().filter_map(|set| set.metadata.number::<i64>(DESIRED_REPLICAS)).any(|desired| desired != replicas)
    }

    fn active(&self) -> impl Iterator<Item = &Set> {
        self.all().filter(|set| set.spec.replicas > 0)
    }
}

/// Timestamps have whole seconds, and several sets can come within one.
fn seniority(set: &Set) -> impl Ord + use<> {
    (set.meta().creation_timestamp, super::revisions::of(set), set.name().clone())
}

fn is_observed(set: &Set) -> bool {
    set.status.observed_generation >= set.meta().generation
}

/// Whether the set has no active pods, and will make none.
pub fn is_drained(set: &Set) -> bool {
    set.spec.replicas == 0 && set.status.replicas == 0 && is_observed(set)
}

/// The annotations that a set gets whenever it is sized.
pub fn marks(deployment: &Deployment) -> [(Text, Text); 2] {
    [(DESIRED_REPLICAS, deployment.spec.replicas), (MAX_REPLICAS, deployment.max_replicas())]
        .map(|(key, count)| (key.into(), count.to_string().into()))
}

/// As large as the surge lets the new set become.
pub fn next_new_size(deployment: &Deployment, sets: &Sets) -> i64 {
    let room = (deployment.max_replicas() - sets.sum(|set| set.spec.replicas)).max(0);
    (sets.new.as_ref().map_or(0, |new| new.spec.replicas) + room).min(deployment.spec.replicas)
}

/// Grows the new set if it can, and otherwise shrinks the old ones.
pub fn rolling_step(deployment: &Deployment, sets: &Sets) -> Vec<Resize> {
    let Some(new) = &sets.new else { return Vec::new() };
    let size = next_new_size(deployment, sets);
    if size != new.spec.replicas {
        return vec![(new.clone(), size)];
    }
    let available = |set: &Set| set.status.available_replicas.min(set.spec.replicas);
    let spare = sets.sum(available) - deployment.min_available();
    // Old pods that are down cost nothing to lose, but they go no faster than new ones come up.
    let allowance = spare + sets.old.iter().map(|set| set.spec.replicas - available(set)).sum::<i64>();
    let mut sizes: Vec<_> = sets.old.iter().map(|set| (set.clone(), set.spec.replicas)).collect();
    let mut resizes = Vec::new();
    let mut shrink = |mut allowance: i64, floor: &dyn Fn(&Set) -> i64| {
        for (set, size) in &mut sizes {
            let cut = allowance.min(*size - floor(set));
            if cut > 0 {
                (allowance, *size) = (allowance - cut, *size - cut);
                resizes.retain(|(other, _): &Resize| other.key() != set.key());
                resizes.push((set.clone(), *size));
            }
        }
    };
    shrink(allowance, &available);
    shrink(spare, &|_| 0);
    resizes
}

/// Follows a change of `replicas` without moving the rollout on.
pub fn rescale(deployment: &Deployment, sets: &Sets) -> Vec<Resize> {
    let replicas = deployment.spec.replicas;
    let is_saturated = |new: &Set| {
        new.spec.replicas == replicas
            && new.status.available_replicas == replicas
            && new.metadata.number(DESIRED_REPLICAS) == Some(replicas)
    };
    let active: Vec<_> = sets.active().cloned().collect();
    if active.len() <= 1 {
        active.first().or(sets.all().last()).map(|set| (set.clone(), replicas)).into_iter().collect()
    } else if sets.new.as_ref().is_some_and(is_saturated) {
        sets.old.iter().filter(|set| set.spec.replicas > 0).map(|set| (set.clone(), 0)).collect()
    } else if deployment.recreates() {
        active.into_iter().map(|set| (set.clone(), set.spec.replicas)).collect()
    } else {
        in_proportion(deployment, active)
    }
}

/// Shares out the change by size. What rounding leaves goes to the largest set.
fn in_proportion(deployment: &Deployment, mut sets: Vec<Set>) -> Vec<Resize> {
    let total = if deployment.spec.replicas == 0 { 0 } else { deployment.max_replicas() };
    let mut left = total - sets.iter().map(|set| set.spec.replicas).sum::<i64>();
    let is_growing = left > 0;
    // Among equals, the newest grows first and the oldest shrinks first.
    sets.sort_by_key(seniority);
    if is_growing {
        sets.reverse();
    }
    sets.sort_by_key(|set| Reverse(set.spec.replicas));
    let mut resizes = Vec::new();
    for set in sets {
        let size = set.spec.replicas;
        let former_total =
            set.metadata.number(MAX_REPLICAS).filter(|&it: &i32| it > 0).map_or(deployment.status.replicas, i64::from);
        let share =
            if former_total == 0 { size } else { (size as f64 * total as f64 / former_total as f64).round() as i64 };
        let change = match left {
            0 => 0,
            _ if is_growing => (share - size).min(left),
            _ => (share - size).max(left),
        };
        left -= change;
        resizes.push((set, size + change));
    }
    if let Some((_, size)) = resizes.first_mut() {
        *size = (*size + left).max(0);
    }
    resizes
}
