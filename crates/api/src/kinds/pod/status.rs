//! The rules of a pod's status.

use coracle_model::json::Json;
use coracle_model::names;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::is_sidecar;
use crate::validation::{Field, addresses};

/// Each list of statuses, and the containers that it is about.
pub const STATUS_LISTS: [(&str, &str); 3] = [
    ("containerStatuses", "containers"),
    ("initContainerStatuses", "initContainers"),
    ("ephemeralContainerStatuses", "ephemeralContainers"),
];

/// A writer that does not know of these members leaves them as they were.
pub fn keep_unwritten(status: &mut Value, old: &Value) {
    status.set_default("qosClass", old["qosClass"].clone());
    status.set_default("observedGeneration", old["observedGeneration"].clone());
    let observed: FxHashMap<_, _> = old["conditions"]
        .items()
        .iter()
        .filter_map(|it| Some((it["type"].text(), it.get("observedGeneration")?)))
        .collect();
    for condition in status.items_at("conditions") {
        if let Some(&generation) = observed.get(condition["type"].text()) {
            condition.set_default("observedGeneration", generation.clone());
        }
    }
}

pub fn validate(pod: Field, old: &Value) {
    let (status, spec) = (pod.get("status"), &pod.value["spec"]);
    for condition in status.get("conditions").each() {
        condition.get("Type").text_must_pass(condition["type"].text(), names::qualified_name);
        condition.optional("observedGeneration").into_iter().for_each(generation);
    }
    if let Some(node) = status.optional("nominatedNodeName") {
        node.must_pass(names::dns_subdomain);
    }
    status.optional("observedGeneration").into_iter().for_each(generation);
    status.get("qosClass").must_equal(&old["status"]["qosClass"]);
    for (statuses, list) in STATUS_LISTS {
        for container in status.get(statuses).each() {
            if container["state"]["terminated"].is_null() {
                must_be_able_to_restart(container, &old["status"][statuses], spec, list);
            }
            container
                .optional("user")
                .and_then(|user| user.optional("linux"))
                .into_iter()
                .for_each(|it| user(it, spec));
        }
    }
    status.optional("resourceClaimStatuses").into_iter().for_each(|claims| claim_statuses(claims, spec));
    status.optional("podIPs").into_iter().for_each(address_list);
    if let Some(list) = status.optional("hostIPs") {
        if status["hostIP"].text() != list[0]["ip"].text() {
            list.index(0).get("ip").invalid("must be equal to `hostIP`");
        }
        address_list(list);
    }
}

fn generation(generation: Field) {
    if generation.int() < 0 {
        generation.invalid("must be a non-negative integer");
    }
}

/// A container that has terminated stays so, unless its restart policy brings it back.
fn must_be_able_to_restart(container: Field, old_statuses: &Value, spec: &Value, list: &str) {
    let is_same = |other: &&Value| other["name"] == container["name"];
    let Some(old) = old_statuses.items().iter().find(is_same) else { return };
    let ending = &old["state"]["terminated"];
    let may_restart = match (list, spec["restartPolicy"].text()) {
        ("ephemeralContainers", _) => false,
        ("initContainers", _) if spec[list].items().iter().find(is_same).is_some_and(is_sidecar) => true,
        (_, "Never") => false,
        (_, "OnFailure") => ending["exitCode"] != 0,
        _ => true,
    };
    if !ending.is_null() && !may_restart {
        container.get("state").forbidden("may not be transitioned to non-terminated state");
    }
}

fn user(user: Field, spec: &Value) {
    if spec["os"]["name"] == "windows" {
        return user.forbidden("cannot be set for a windows pod");
    }
    for id in [user.get("uid"), user.get("gid")].into_iter().chain(user.get("supplementalGroups").each()) {
        id.must_be_within(0..=i32::MAX.into());
    }
}

fn claim_statuses(claims: Field, spec: &Value) {
    let known: FxHashSet<_> = spec["resourceClaims"].items().iter().map(|claim| claim["name"].text()).collect();
    let mut seen = FxHashSet::default();
    for claim in claims.each() {
        let name = claim.get("name");
        if !known.contains(name.text()) {
            name.invalid("must match the name of an entry in `spec.resourceClaims`");
        }
        if !seen.insert(name.text()) {
            name.duplicate();
        }
        if let Some(object) = claim.optional("resourceClaimName") {
            name.text_must_pass(object.text(), names::dns_subdomain);
        }
    }
}

fn address_list(list: Field) {
    list.each().for_each(|entry| entry.text_must_pass(entry["ip"].text(), addresses::sloppy_ip));
    if list.items().len() > 1 {
        let plain = list.items().iter().map(|entry| entry["ip"].clone()).collect();
        addresses::one_of_each_family(list.showing(&plain), "IP", addresses::parse_ip);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kinds::pod::tests::created;

    #[test]
    fn a_container_that_succeeded_stays_terminated_unless_it_always_restarts() {
        let restarting = |policy| {
            let status = |state| json!({"containerStatuses": [{"name": "main", "state": state}]});
            let (old, new) = (status(json!({"terminated": {"exitCode": 0}})), status(json!({"running": {}})));
            created(json!({"restartPolicy": policy})).update_status(old).update_status(new).blamed
        };
        assert_eq!(restarting("Always"), [""; 0]);
        assert_eq!(restarting("OnFailure"), ["status.containerStatuses[0].state Forbidden"]);
    }
}
