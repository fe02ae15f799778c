//! The `scale` subresource: an object seen as nothing but its count of replicas.

use coracle_model::json::Json;
use coracle_model::selector::Selector;
use coracle_model::{Labels, Object, Text};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::custom::shaping::{at_path, at_path_mut};
use crate::kind::Kind;
use crate::validation::Field;
use crate::write::check;
use crate::{ApiError, Request, Result};

/// Where a kind keeps what a Scale shows.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ScalePaths {
    pub spec_replicas_path: Text,
    status_replicas_path: Text,
    #[serde(default)]
    label_selector_path: Text,
}

impl Kind {
    pub(crate) fn scale_paths(&self) -> &ScalePaths {
        static BUILT_IN: ScalePaths = ScalePaths {
            spec_replicas_path: Text::new_static(".spec.replicas"),
            status_replicas_path: Text::new_static(".status.replicas"),
            label_selector_path: Text::new_static(".spec.selector"),
        };
        self.custom.as_ref().and_then(|custom| custom.scale_paths()).unwrap_or(&BUILT_IN)
    }
}

/// For a custom resource, whose schema need not say what these fields hold.
impl ScalePaths {
    pub fn validate_spec(&self, object: Field) {
        validate_replicas(object, &self.spec_replicas_path);
    }

    pub fn validate_status(&self, object: Field) {
        validate_replicas(object, &self.status_replicas_path);
        let (path, selector) = (&self.label_selector_path, at_path(object.value, &self.label_selector_path));
        if !path.is_empty() && !selector.is_null() && !selector.is_string() {
            object.member(path).invalid_value("", format_args!("{path} accessor error: {selector} is not a string"));
        }
    }
}

fn validate_replicas(object: Field, path: &str) {
    let replicas = object.member(path).showing(at_path(object.value, path));
    match replicas.as_i64() {
        None if replicas.is_null() => {}
        None => replicas.invalid_value(0, format_args!("{path} accessor error: {} is not an integer", replicas.value)),
        Some(..0) => replicas.invalid("should be a non-negative integer"),
        Some(count) if count > i32::MAX.into() => {
            replicas.invalid(format_args!("should be less than or equal to {}", i32::MAX))
        }
        Some(_) => {}
    }
}

/// The Scale that answers a request for `object`.
pub fn served(kind: &Kind, object: &Object) -> Result<Value> {
    let (value, path) = (object.to_value(), &kind.scale_paths().spec_replicas_path);
    if kind.custom.is_some() && at_path(&value, path).is_null() {
        return Err(ApiError::internal(format_args!("the spec replicas field {path:?} does not exist")));
    }
    Ok(of(kind, object, &value))
}

/// The Scale of `object`, whose tree is `value`.
pub(crate) fn of(kind: &Kind, object: &Object, value: &Value) -> Value {
    let mut scale = view(kind, value);
    scale.at("metadata").set("resourceVersion", object.revision.to_string());
    scale
}

/// [`of`], without the revision.
pub(crate) fn view(kind: &Kind, value: &Value) -> Value {
    let paths = kind.scale_paths();
    let mut scale = json!({
        "kind": "Scale", "apiVersion": "autoscaling/v1", "spec": {},
        "status": {"replicas": at_path(value, &paths.status_replicas_path).int()},
    });
    for member in ["name", "namespace", "uid", "creationTimestamp"] {
        scale.at("metadata").set(member, value["metadata"][member].clone());
    }
    scale.at("spec").set("replicas", Some(at_path(value, &paths.spec_replicas_path).int()).filter(|&count| count != 0));

    let selector = at_path(value, &paths.label_selector_path);
    let selector = match kind.custom {
        Some(_) => selector.as_str().filter(|text| !text.is_empty()).map(str::to_owned),
        // A ReplicationController's selector is a plain map.
        None => Labels::deserialize(selector)
            .map(|labels| Selector::from(&labels))
            .or_else(|_| Selector::deserialize(selector))
            .ok()
            .map(|selector| selector.to_string()),
    };
    scale.at("status").set("selector", selector);
    scale
}

/// `object` with the replicas that `scale` asks for.
pub(crate) fn applied(request: &Request, scale: &Value, mut object: Value) -> Result<Value> {
    if request.kind.custom.is_none() {
        check(request, scale, |scale| scale.get("spec").get("replicas").must_not_be_negative())?;
    }
    *at_path_mut(&mut object, &request.kind.scale_paths().spec_replicas_path) = scale["spec"]["replicas"].int().into();
    Ok(object)
}
