//! The `ephemeralcontainers` subresource, through which `kubectl debug` adds a container.

use coracle_model::json::Json;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::{annotations, gates};
use crate::validation::Field;

const LIST: &str = "ephemeralContainers";

/// The spec `old` with the ephemeral containers of `asked`.
pub fn applied(asked: &Value, old: &Value) -> Value {
    let mut spec = old.clone();
    spec.set(LIST, asked[LIST].clone());
    gates::drop_from_spec(&mut spec);
    spec
}

pub fn validate(pod: Field, old: &Value) {
    if annotations::is_mirror(&old["metadata"]) {
        return pod.nowhere().key("").forbidden("static pods do not support ephemeral containers");
    }
    let list = pod.get("spec").get(LIST);
    let by_name: FxHashMap<_, _> = list.items().iter().map(|container| (container["name"].text(), container)).collect();
    for existing in old["spec"][LIST].items() {
        let change = match by_name.get(existing["name"].text()) {
            None => "removed",
            Some(container) if *container != existing => "changed",
            Some(_) => continue,
        };
        list.forbidden(format_args!("existing ephemeral containers {} may not be {change}", existing["name"]));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kind::Subresource;
    use crate::kinds::pod::tests::created;

    #[test]
    fn an_ephemeral_container_can_be_added_and_nothing_else_changed() {
        let debugged = created(json!({})).update_part(Subresource::EphemeralContainers, |pod| {
            pod["spec"].push_to(LIST, json!({"name": "debug", "image": "shell", "targetContainerName": "main"}));
            pod["spec"].set("hostname", "ignored");
        });
        assert_eq!(debugged.blamed, [""; 0]);
        assert_eq!(debugged.object["spec"].get("hostname"), None);
        let removed = debugged.update_part(Subresource::EphemeralContainers, |pod| drop(pod["spec"].remove(LIST)));
        assert_eq!(removed.blamed, ["spec.ephemeralContainers Forbidden"]);
    }
}
