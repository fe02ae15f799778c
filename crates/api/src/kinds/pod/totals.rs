//! What a pod's containers need together, and the quality of service that follows.

use std::collections::BTreeMap;

use coracle_model::Quantity;
use coracle_model::json::Json;
use serde_json::Value;

use super::{STARTUP_CONTAINERS, is_sidecar};
use crate::kinds::resource_list::{amount, amounts};

/// The most that the containers hold at any one time. `side` is `requests` or `limits`.
pub fn of_containers(spec: &Value, side: &str) -> BTreeMap<String, Quantity> {
    fn add(sum: &mut BTreeMap<String, Quantity>, list: &Value) {
        for (name, more) in amounts(list) {
            let total = sum.entry(name.to_owned()).or_default();
            *total = *total + more;
        }
    }
    let (mut running, mut starting_peaks) = (BTreeMap::new(), Vec::new());
    for container in spec["initContainers"].items() {
        if is_sidecar(container) {
            add(&mut running, &container["resources"][side]);
        } else {
            let mut peak = running.clone();
            add(&mut peak, &container["resources"][side]);
            starting_peaks.extend(peak);
        }
    }
    spec["containers"].items().iter().for_each(|container| add(&mut running, &container["resources"][side]));
    for (name, peak) in starting_peaks {
        let total = running.entry(name).or_insert(peak);
        *total = peak.max(*total);
    }
    running
}

/// [`of_containers`], but for what the pod states for itself as a whole.
pub fn of_pod(spec: &Value, side: &str) -> BTreeMap<String, Quantity> {
    let mut totals = of_containers(spec, side);
    totals.extend(amounts(&spec["resources"][side]).map(|(name, amount)| (name.to_owned(), amount)));
    totals
}

pub fn qos_class(spec: &Value) -> &'static str {
    let budgets: Vec<_> = match &spec["resources"] {
        Value::Null => {
            STARTUP_CONTAINERS.iter().flat_map(|list| spec[list].items()).map(|it| &it["resources"]).collect()
        }
        of_pod => vec![of_pod],
    };
    let (mut asks_for_any, mut guaranteed) = (false, true);
    for name in ["cpu", "memory"] {
        let (mut requested, mut limited) = (Quantity::default(), Quantity::default());
        for budget in &budgets {
            let [request, limit] =
                ["requests", "limits"].map(|side| amount(&budget[side][name]).max(Quantity::default()));
            guaranteed &= !limit.is_zero();
            (requested, limited) = (requested + request, limited + limit);
        }
        asks_for_any |= !requested.is_zero() || !limited.is_zero();
        guaranteed &= requested == limited;
    }
    match (asks_for_any, guaranteed) {
        (false, _) => "BestEffort",
        (true, false) => "Burstable",
        (true, true) => "Guaranteed",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_init_container_runs_beside_the_sidecars_before_it() {
        let cpu = |cores: &str| json!({"requests": {"cpu": cores}});
        let spec = json!({
            "initContainers": [{"restartPolicy": "Always", "resources": cpu("1")}, {"resources": cpu("4")}],
            "containers": [{"resources": cpu("2")}],
        });
        assert_eq!(of_containers(&spec, "requests")["cpu"].to_string(), "5");
    }

    #[test]
    fn only_equal_requests_and_limits_in_every_container_are_guaranteed() {
        let both = json!({"cpu": "1", "memory": "1Gi"});
        let full = json!({"resources": {"requests": both, "limits": both}});
        assert_eq!(qos_class(&json!({"containers": [full]})), "Guaranteed");
        assert_eq!(qos_class(&json!({"containers": [full, {}]})), "Burstable");
        assert_eq!(qos_class(&json!({"containers": [{}]})), "BestEffort");
    }
}
