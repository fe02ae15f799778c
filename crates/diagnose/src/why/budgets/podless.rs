//! A budget whose pods were not seen, as its workloads or its own status show it.

use coracle_model::json::Json;
use coracle_model::{Labels, Resource};
use serde::Deserialize;

use super::Standing;
use crate::why::stage::Stage;
use crate::why::trouble::Cause;
use crate::why::{prose, workloads};

/// It allows no eviction, however many pods are ready.
pub fn flaw(stage: &Stage, standing: &Standing) -> Option<Cause> {
    let (key, spec) = (standing.budget.key(), &standing.budget.spec);
    let selector = spec.selector.as_ref()?;
    let kinds = [Resource::DEPLOYMENTS, Resource::STATEFUL_SETS].into_iter();
    let covered = Vec::from_iter(kinds.flat_map(|kind| stage.snapshot.objects(kind, &key.namespace)).filter(|it| {
        Labels::deserialize(&it.to_value()["spec"]["template"]["metadata"]["labels"])
            .is_ok_and(|it| selector.matches(&it))
    }));
    let replicas = covered.iter().map(|it| workloads::replicas_of(stage, &it.key)).sum::<i64>();
    let expected = replicas.max(workloads::count(stage.manifest(key)["status"]["expectedPods"].int()));
    let spare = match (&spec.max_unavailable, &spec.min_available) {
        (Some(most), _) => most.of_rounded_up(expected),
        (None, least) => expected.saturating_sub(least.as_ref()?.of_rounded_up(expected)),
    };
    if expected == 0 || spare > 0 {
        return None;
    }
    let owners = prose::some_of(covered.iter().map(|it| stage.name(&it.key)));
    let of = if owners.is_empty() { "" } else { " of " };
    let (name, rule, pods) = (stage.name(key), standing.rule(), prose::count(expected, "replica"));
    let message = format!("{name} has {rule} and covers {pods}{of}{owners}, so it never allows an eviction");
    let cause = standing.cause("BudgetAllowsNoDisruption", message);
    Some(cause.advise("Let 1 pod be unavailable", standing.restated(stage, "maxUnavailable", 1)))
}
