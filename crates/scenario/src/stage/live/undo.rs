//! Leaves a live cluster as it was found, as far as that can be done.

use std::time::Duration;

use coracle_api::Reason;
use coracle_model::json::Json;
use coracle_model::{World, time};
use http::Method;
use serde_json::{Map, Value, json};

use super::remote::{JSON, MERGE_PATCH, Remote, if_found};

const PATIENCE: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(200);

pub struct Undo {
    path: String,
    uid: Value,
    /// Without one, the object is deleted.
    patch: Option<Value>,
}

impl Undo {
    pub fn of_creation(path: &str, object: &Value) -> Option<Self> {
        object["metadata"].get("uid").map(|uid| Self { path: path.to_owned(), uid: uid.clone(), patch: None })
    }

    pub fn of_change(path: &str, before: &Value, after: &Value) -> Option<Self> {
        let [before, after] = [before, after].map(|object| {
            let mut object = object.clone();
            ["resourceVersion", "generation", "managedFields"]
                .iter()
                .for_each(|it| drop(object.at("metadata").remove(it)));
            object
        });
        let uid = before["metadata"]["uid"].clone();
        (before != after).then(|| Self { path: path.to_owned(), uid, patch: Some(merge_patch(&after, &before)) })
    }
}

/// The merge patch that makes `to` of `from`. Of a mapping that goes, only the members that it has now do.
fn merge_patch(from: &Value, to: &Value) -> Value {
    if !from.is_object() || !(to.is_object() || to.is_null() && from.members().all(|(_, it)| it.is_string())) {
        return to.clone();
    }
    let changed = from.members().chain(to.members()).map(|(key, _)| key).filter(|key| from[key] != to[key]);
    Map::from_iter(changed.map(|key| (key.clone(), merge_patch(&from[key], &to[key])))).into()
}

/// Returns what could not be undone.
pub async fn all(mut steps: Vec<Undo>, remote: &Remote, world: &World) -> Vec<String> {
    let made = Vec::from_iter(steps.iter().filter(|it| it.patch.is_none()).map(|it| (it.path.clone(), it.uid.clone())));
    steps.retain(|step| step.patch.is_none() || !made.iter().any(|(_, uid)| *uid == step.uid));
    let mut left = Vec::new();
    for Undo { path, uid, patch } in steps.into_iter().rev() {
        let (method, style, body) = match patch {
            Some(mut patch) => {
                patch.at("metadata").set("uid", uid);
                (Method::PATCH, MERGE_PATCH, patch)
            }
            None => (Method::DELETE, JSON, json!({"preconditions": {"uid": uid}, "propagationPolicy": "Foreground"})),
        };
        let failure = remote.call(method, &path, Some((style, &body))).await.err();
        let failure = failure.filter(|error| !matches!(error.reason, Reason::NotFound | Reason::Conflict));
        left.extend(failure.map(|error| format!("cannot clean up {path}: {error}")));
    }
    let deadline = time::after(world.now(), if left.is_empty() { PATIENCE } else { Duration::ZERO });
    for (path, uid) in made {
        while if_found(remote.get(&path).await).is_ok_and(|it| it.is_some_and(|it| it["metadata"]["uid"] == uid)) {
            if world.now() >= deadline {
                left.push(format!("{path} has not gone yet"));
                break;
            }
            world.sleep(PAUSE).await;
        }
    }
    left
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_changed_is_taken_back() {
        let before = json!({"metadata": {"generation": 1}, "spec": {"replicas": 2, "paused": true, "same": [1]}});
        let metadata = json!({"generation": 2, "labels": {"a": "b"}});
        let after = json!({"metadata": metadata, "spec": {"replicas": 5, "same": [1], "new": {"n": 1}}});
        let patch = json!({"metadata": {"labels": {"a": null}}, "spec": {"replicas": 2, "paused": true, "new": null}});
        assert_eq!(Undo::of_change("", &before, &after).unwrap().patch, Some(patch));
        assert!(Undo::of_change("", &before, &before).is_none());
    }
}
