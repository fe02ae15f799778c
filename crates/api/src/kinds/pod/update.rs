//! What may change in the spec of a pod that exists.

use coracle_model::json::Json;
use serde_json::Value;

use super::STARTUP_CONTAINERS;
use super::affinity::REQUIRED;
use crate::kinds::equivalence::equivalent;
use crate::validation::Field;

const MUTABLE: &str = "`spec.containers[*].image`,`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations),`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)";

pub fn validate(spec: Field, old: &Value) {
    if spec.value == old {
        return;
    }
    for list in ["containers", "initContainers"] {
        if spec[list].items().len() != old[list].items().len() {
            return spec.get(list).forbidden("pod updates may not add or remove containers");
        }
    }
    if !deadline_allows_more_checks(spec.get("activeDeadlineSeconds"), &old["activeDeadlineSeconds"]) {
        return;
    }
    tolerations_only_grow(spec.get("tolerations"), &old["tolerations"]);
    for gate in spec.get("schedulingGates").each().filter(|gate| !old["schedulingGates"].items().contains(gate)) {
        let name = gate.get("name");
        name.forbidden(format_args!("only deletion is allowed, but found new scheduling gate '{}'", name.text()));
    }
    let is_gated = !old["schedulingGates"].is_zero();
    if is_gated {
        placement_only_narrows(spec, old);
    }
    let (fixed, old_fixed) = (fixed_part(&spec, is_gated), fixed_part(old, is_gated));
    if !equivalent(&fixed, &old_fixed) {
        let changed: Vec<_> =
            json_patch::diff(&old_fixed, &fixed).iter().map(|it| format!("/spec{}", it.path())).collect();
        spec.forbidden(format_args!(
            "pod updates may not change fields other than {MUTABLE}\nchanged: {}",
            changed.join(", ")
        ));
    }
}

fn deadline_allows_more_checks(deadline: Field, old: &Value) -> bool {
    let errors_before = deadline.error_count();
    match (deadline.as_i64(), old.as_i64()) {
        (None, Some(_)) => {
            deadline.invalid("must not update from a positive integer to nil value");
            return true;
        }
        (Some(new), Some(old)) if new > old => deadline.invalid("must be less than or equal to previous value"),
        _ => deadline.must_be_within(0..=i32::MAX.into()),
    }
    deadline.error_count() == errors_before
}

fn tolerations_only_grow(tolerations: Field, old: &Value) {
    let same = |a: &Value, b: &Value| ["key", "operator", "value", "effect"].iter().all(|it| a[it] == b[it]);
    if !old.items().iter().all(|old| tolerations.items().iter().any(|new| same(new, old))) {
        tolerations.forbidden("existing toleration can not be modified except its tolerationSeconds");
    }
}

/// While a pod is gated, a controller may still narrow the choice of nodes.
fn placement_only_narrows(spec: Field, old: &Value) {
    let selector = spec.get("nodeSelector");
    if old["nodeSelector"].members().any(|(key, value)| selector[key] != *value) {
        selector.invalid("only additions to spec.nodeSelector are allowed (no mutations or deletions)");
    }
    let terms = spec.get("affinity").get("nodeAffinity").get(REQUIRED).get("nodeSelectorTerms");
    let old_terms = old["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].items();
    if !old_terms.is_empty() && old_terms.len() != terms.items().len() {
        return terms.invalid("no additions/deletions to non-empty NodeSelectorTerms list are allowed");
    }
    for (term, old) in terms.each().zip(old_terms) {
        let lists = ["matchExpressions", "matchFields"];
        let starts_to_match = old.is_zero() && !term.is_zero();
        if starts_to_match || !lists.iter().all(|list| term[list].items().starts_with(old[list].items())) {
            term.invalid("only additions are allowed (no mutations or deletions)");
        }
    }
}

fn fixed_part(spec: &Value, is_gated: bool) -> Value {
    let mut spec = spec.clone();
    for list in STARTUP_CONTAINERS {
        spec.items_at(list).iter_mut().for_each(|container| drop(container.remove("image")));
    }
    ["activeDeadlineSeconds", "schedulingGates", "tolerations"].iter().for_each(|member| drop(spec.remove(member)));
    if is_gated {
        spec.remove("nodeSelector");
        spec.at("affinity").set("nodeAffinity", false);
    }
    spec
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use coracle_model::json::Json;

    use crate::kinds::pod::tests::created;

    #[test]
    fn an_image_may_change_but_not_a_working_directory() {
        let changing = |member| created(json!({})).update(|pod| pod["spec"]["containers"][0].set(member, "other"));
        assert_eq!(changing("image").blamed, [""; 0]);
        assert_eq!(changing("workingDir").blamed, ["spec Forbidden"]);
    }

    #[test]
    fn only_a_gated_pod_may_narrow_its_nodes() {
        let narrowing = |spec| created(spec).update(|pod| pod["spec"].set("nodeSelector", json!({"zone": "a"})));
        assert_eq!(narrowing(json!({"schedulingGates": [{"name": "quota"}]})).blamed, [""; 0]);
        assert_eq!(narrowing(json!({})).blamed, ["spec Forbidden"]);
    }
}
