//! The `scale` subresource: an object seen as nothing but its count of replicas.

use coracle_model::json::Json;
use coracle_model::selector::Selector;
use coracle_model::{Labels, Object};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::write::check;
use crate::{Request, Result};

/// The Scale of `object`, whose tree is `value`.
pub fn of(object: &Object, value: &Value) -> Value {
    let mut scale = view(value);
    scale.at("metadata").set("resourceVersion", object.revision.to_string());
    scale
}

/// [`of`], without the revision.
pub(crate) fn view(value: &Value) -> Value {
    let mut scale = json!({
        "kind": "Scale", "apiVersion": "autoscaling/v1", "spec": {},
        "status": {"replicas": value["status"]["replicas"].int()},
    });
    for member in ["name", "namespace", "uid", "creationTimestamp"] {
        scale.at("metadata").set(member, value["metadata"][member].clone());
    }
    scale.at("spec").set("replicas", Some(value["spec"]["replicas"].int()).filter(|&replicas| replicas != 0));

    // A ReplicationController's selector is a plain map.
    let selector = &value["spec"]["selector"];
    let selector = Labels::deserialize(selector)
        .map(|labels| Selector::from(&labels))
        .or_else(|_| Selector::deserialize(selector));
    scale.at("status").set("selector", selector.ok().map(|selector| selector.to_string()));
    scale
}

/// `object` with the replicas that `scale` asks for.
pub(crate) fn applied(request: &Request, scale: &Value, mut object: Value) -> Result<Value> {
    check(request, scale, |scale| scale.get("spec").get("replicas").must_not_be_negative())?;
    object.at("spec").set("replicas", scale["spec"]["replicas"].int());
    Ok(object)
}
