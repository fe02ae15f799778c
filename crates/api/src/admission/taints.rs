//! A new node takes no pods until it is ready, and a pod stays five minutes on a node that fails.

use coracle_model::json::Json;
use coracle_model::views::Taint;
use serde_json::{Value, json};

pub fn mark_not_ready(node: &mut Value) {
    let is_mark = |taint: &Value| taint["key"] == Taint::NOT_READY && taint["effect"] == "NoSchedule";
    if !node["spec"]["taints"].items().iter().any(is_mark) {
        node.at("spec").push_to("taints", json!({"key": Taint::NOT_READY, "effect": "NoSchedule"}));
    }
}

pub fn tolerate_failing_nodes(pod: &mut Value) {
    for key in [Taint::NOT_READY, Taint::UNREACHABLE] {
        let covers =
            |it: &Value| ["", key].contains(&it["key"].text()) && ["", "NoExecute"].contains(&it["effect"].text());
        if !pod["spec"]["tolerations"].items().iter().any(covers) {
            let toleration = json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
            pod.at("spec").push_to("tolerations", toleration);
        }
    }
}
