//! What a trial adds to the use of each quota.

use std::sync::Arc;

use coracle_api::quota::{Amounts, Footprint, Quota};
use coracle_model::views::Typed;
use coracle_model::{Key, Object};
use rustc_hash::FxHashMap;

use crate::Snapshot;

#[derive(Default)]
pub struct Quotas(FxHashMap<Key, Amounts>);

impl Quotas {
    pub fn replace(&mut self, snapshot: &Snapshot, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        for (object, is_new) in [(old, false), (new, true)] {
            for (quota, footprint) in object.map(|it| charges(snapshot, it)).unwrap_or_default() {
                let added = self.0.entry(quota.key().clone()).or_default();
                for (name, amount) in &footprint.amounts {
                    let sum = added.entry(name.clone()).or_default();
                    *sum = if is_new { *sum + *amount } else { *sum - *amount };
                }
            }
        }
    }

    /// Whether a quota would have refused `object`, which has been counted.
    pub fn refuse(&self, snapshot: &Snapshot, object: &Object) -> bool {
        charges(snapshot, object).iter().any(|(quota, footprint)| {
            let counts = [Some(&quota.status.used), self.0.get(quota.key())];
            let used = |name| counts.iter().flatten().filter_map(|it| it.get(name)).copied().reduce(|a, b| a + b);
            let is_asked = |name| footprint.amounts.get(name).is_some_and(|amount| !amount.is_zero());
            quota.spec.hard.iter().any(|(name, hard)| is_asked(name) && used(name) > Some(*hard))
        })
    }
}

/// The quotas that count `object`, each with what it uses.
fn charges(snapshot: &Snapshot, object: &Object) -> Vec<(Typed<Quota>, Arc<Footprint>)> {
    let charge = |quota: Typed<Quota>| {
        let footprint = Footprint::of_stored(object)?;
        quota.spec.selects(&footprint).then_some((quota, footprint))
    };
    let quotas = snapshot.list::<Quota>(object.namespace()).take_while(|_| !object.namespace().is_empty());
    quotas.filter_map(charge).collect()
}
