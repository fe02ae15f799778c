//! What one write asks of quotas, and whether they can grant it.

use std::collections::BTreeSet;

use coracle_model::json::Json;
use coracle_model::views::Typed;
use coracle_model::{Quantity, Resource, Text};
use serde_json::Value;

use super::footprint::Footprint;
use super::{Amounts, Quota, is_used_by};

/// If a quota limits one of these, every container must state it. With the side and the resource that state it.
const MUST_BE_STATED: [(&str, &str, &str); 6] = [
    ("cpu", "requests", "cpu"),
    ("limits.cpu", "limits", "cpu"),
    ("limits.memory", "limits", "memory"),
    ("memory", "requests", "memory"),
    ("requests.cpu", "requests", "cpu"),
    ("requests.memory", "requests", "memory"),
];

pub struct Demand {
    resource: Resource,
    new: Footprint,
    old: Option<Footprint>,
    /// What some containers do not state, and their names.
    unstated: Vec<(&'static str, String)>,
}

/// A quota, and its usage with all that has been granted since it was read.
pub struct Balance {
    pub quota: Typed<Quota>,
    pub used: Amounts,
}

impl From<Typed<Quota>> for Balance {
    fn from(quota: Typed<Quota>) -> Self {
        Self { used: quota.status.used.clone(), quota }
    }
}

impl Demand {
    /// `None` for an update that changes nothing which quotas count.
    pub fn new(resource: Resource, object: &Value, old: Option<&Value>) -> Option<Self> {
        let (new, old) = (Footprint::of(resource, object), old.map(|old| Footprint::of(resource, old)));
        let unstated = if resource == Resource::PODS { unstated(&object["spec"]) } else { Vec::new() };
        (old.as_ref() != Some(&new)).then_some(Self { resource, new, old, unstated })
    }

    /// Adds the demand to every balance that it concerns or, with the reason why not, to none. Returns whether any grew.
    pub(super) fn charge(&self, balances: &mut [Balance]) -> Result<bool, String> {
        let charges: Vec<_> = balances.iter().map(|it| self.charge_for(&it.quota)).collect::<Result<_, _>>()?;
        for (Balance { quota, used }, charge) in balances.iter().zip(&charges) {
            let of = |amounts: &Amounts, name: &Text| amounts.get(name).copied().unwrap_or_default();
            let is_exceeded = |name: &&Text| of(used, name) + of(charge, name) > of(&quota.status.hard, name);
            let exceeded: Vec<_> = charge.keys().filter(is_exceeded).collect();
            if !exceeded.is_empty() {
                let [requested, used, limited] = [charge, used, &quota.status.hard].map(|amounts| {
                    Vec::from_iter(exceeded.iter().map(|name| format!("{name}={}", of(amounts, name)))).join(",")
                });
                let name = quota.name();
                return Err(format!(
                    "exceeded quota: {name}, requested: {requested}, used: {used}, limited: {limited}"
                ));
            }
        }
        let grows = charges.iter().any(|charge| !charge.is_empty());
        for (balance, charge) in balances.iter_mut().zip(charges) {
            for (name, more) in charge {
                let total = balance.used.entry(name).or_default();
                *total = *total + more;
            }
        }
        Ok(grows)
    }

    /// How much more of `quota` the object will use.
    fn charge_for(&self, quota: &Typed<Quota>) -> Result<Amounts, String> {
        if !quota.spec.selects(&self.new) {
            return Ok(Amounts::new());
        }
        let limited: Vec<_> =
            quota.status.hard.keys().map(Text::as_str).filter(|name| is_used_by(name, self.resource)).collect();
        let unstated = self.unstated.iter().filter(|(name, _)| limited.contains(name));
        let unstated: Vec<_> = unstated.map(|(name, containers)| format!("{name} for: {containers}")).collect();
        if !unstated.is_empty() {
            return Err(format!("failed quota: {}: must specify {}", quota.name(), unstated.join("; ")));
        }
        if limited.iter().any(|&name| !quota.status.used.contains_key(name)) {
            return Err(format!("status unknown for quota: {}, resources: {}", quota.name(), limited.join(",")));
        }
        let counted = self.old.as_ref().filter(|old| quota.spec.selects(old));
        let growth = |name: &str| {
            let before = counted.and_then(|old| old.amounts.get(name)).copied().unwrap_or_default();
            let more = *self.new.amounts.get(name)? - before;
            (more > Quantity::default()).then(|| (Text::from(name), more))
        };
        Ok(limited.into_iter().filter_map(growth).collect())
    }
}

fn unstated(spec: &Value) -> Vec<(&'static str, String)> {
    // A budget for the pod as a whole stands in for its containers'.
    if ["requests", "limits"].iter().any(|side| !spec["resources"][side].is_zero()) {
        return Vec::new();
    }
    let silent_on = |(name, side, resource): (&'static str, &str, &str)| {
        let containers = spec["initContainers"].items().iter().chain(spec["containers"].items());
        let silent = containers.filter(|it| it["resources"][side][resource].is_null()).map(|it| it["name"].text());
        let silent = Vec::from_iter(BTreeSet::from_iter(silent));
        (!silent.is_empty()).then(|| (name, silent.join(",")))
    };
    MUST_BE_STATED.into_iter().filter_map(silent_on).collect()
}
