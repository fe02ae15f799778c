//! What a ResourceQuota counts. Admission claims usage by these rules, and the quota controller recounts it.

mod demand;
mod footprint;
mod ledger;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_model::selector::{Operator, Requirement};
use coracle_model::time::{self, Timestamp};
use coracle_model::views::View;
use coracle_model::{Object, Quantity, Resource, Text};
pub(crate) use demand::Demand;
pub use footprint::Footprint;
pub use ledger::Pause;
pub(crate) use ledger::{Claim, Ledger, Refusal};
use serde::Deserialize;

use crate::Api;
use crate::kinds::resource_list::{is_huge_pages, is_native};

/// By the names that a quota gives them, such as `requests.cpu`.
pub type Amounts = BTreeMap<Text, Quantity>;

const STORAGE_CLASS: &str = ".storageclass.storage.k8s.io/";
const DEVICE_CLASS: &str = ".deviceclass.resource.k8s.io/devices";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Quota {
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub hard: Amounts,
    scopes: Vec<Text>,
    scope_selector: ScopeSelector,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    /// What admission enforces.
    pub hard: Amounts,
    pub used: Amounts,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: Vec<ScopeExpression>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeExpression {
    scope_name: Text,
    #[serde(flatten)]
    requirement: Requirement,
}

impl View for Quota {
    const RESOURCE: Resource = Resource::RESOURCE_QUOTAS;
}

impl Spec {
    pub fn counts(&self, resource: Resource) -> bool {
        self.hard.keys().any(|name| is_used_by(name, resource))
    }

    pub fn selects(&self, footprint: &Footprint) -> bool {
        let exists = Requirement { operator: Operator::Exists, ..Requirement::default() };
        self.scopes.iter().all(|scope| footprint.is_in(scope, &exists))
            && self.scope_selector.match_expressions.iter().all(|it| footprint.is_in(&it.scope_name, &it.requirement))
    }
}

/// Whether it is objects of `resource` that use up what a quota calls `name`.
fn is_used_by(name: &str, resource: Resource) -> bool {
    let of_class = name.split_once(STORAGE_CLASS).map_or(name, |(_, name)| name);
    let requested = name.strip_prefix("requests.");
    let is_compute = |name| matches!(name, "cpu" | "memory" | "ephemeral-storage");
    let by_own_name = match resource {
        Resource::EVENTS => return false,
        Resource::PODS => {
            let plain = requested.unwrap_or(name);
            name == "pods"
                || is_compute(name.strip_prefix("limits.").unwrap_or(plain))
                || is_huge_pages(plain)
                || requested.is_some_and(|name| !is_native(name))
        }
        Resource::SERVICES => matches!(name, "services" | "services.loadbalancers" | "services.nodeports"),
        Resource::PERSISTENT_VOLUME_CLAIMS => matches!(of_class, "persistentvolumeclaims" | "requests.storage"),
        Resource::RESOURCE_CLAIMS => name.ends_with(DEVICE_CLASS),
        _ => name == resource.as_str(),
    };
    by_own_name || name.strip_prefix("count/") == Some(resource.as_str())
}

/// What the objects that exist use of one quota.
#[derive(Default)]
pub struct Count {
    /// Leaves out the names that no served kind uses.
    pub used: Amounts,
    /// When a pod that is stuck in its deletion next ceases to count.
    pub valid_until: Option<Timestamp>,
    /// How many objects were looked at.
    pub objects: usize,
}

impl Api {
    pub fn count_usage(&self, namespace: &str, quota: &Spec) -> Count {
        let (catalog, now) = (self.catalog(), self.world.now());
        let namespaced = catalog.all().iter().filter(|kind| kind.namespaced).map(|kind| kind.resource);
        let mut count = Count::default();
        for resource in BTreeSet::from_iter(namespaced.filter(|&resource| quota.counts(resource))) {
            let names = quota.hard.keys().filter(|name| is_used_by(name, resource));
            let mut used: Amounts = names.map(|name| (name.clone(), Quantity::default())).collect();
            let bare = Arc::new(Footprint::bare(resource));
            for object in self.cache.objects(resource, namespace) {
                count.objects += 1;
                let footprint = Footprint::of_stored(&object).unwrap_or_else(|| bare.clone());
                if !quota.selects(&footprint) {
                    continue;
                }
                let expiry = given_up_at(&object);
                count.valid_until = count.valid_until.into_iter().chain(expiry.filter(|&time| time > now)).min();
                let amounts = if expiry.is_some_and(|time| time <= now) { &bare.amounts } else { &footprint.amounts };
                for (name, total) in &mut used {
                    *total = *total + amounts.get(name).copied().unwrap_or_default();
                }
            }
            count.used.append(&mut used);
        }
        count
    }
}

/// A pod on a lost node may never finish its deletion, and must not keep its replacement out.
fn given_up_at(object: &Object) -> Option<Timestamp> {
    let deadline = object.meta.deletion_timestamp.filter(|_| object.key.resource == Resource::PODS)?;
    Some(time::after_seconds(deadline, object.meta.deletion_grace_period_seconds?.saturating_add(1)))
}
