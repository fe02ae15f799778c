//! Between the version that an object is stored in and the one that a request names.
//!
//! A kind that is served as it is stored pays for nothing here but a check.

use std::slice;
use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::{Object, schema};
use serde_json::Value;

use crate::kind::{Kind, Subresource};
use crate::{Api, ApiError, Request, Result};

/// How a built-in kind differs from the version that stores its objects.
#[derive(Clone, Copy)]
pub struct Translation {
    pub served_version: &'static str,
    pub stored_version: &'static str,
    /// Both directions may leave zero values and unknown fields to the schema.
    pub from_stored: fn(&mut Value),
    pub to_stored: fn(&mut Value),
}

impl Translation {
    pub fn served(&self, stored: &Value) -> Value {
        translated(stored.clone(), self.from_stored, self.served_version)
    }

    pub fn stored(&self, served: &Value) -> Value {
        translated(served.clone(), self.to_stored, self.stored_version)
    }
}

fn translated(mut object: Value, translate: fn(&mut Value), api_version: &str) -> Value {
    translate(&mut object);
    object.set("apiVersion", api_version);
    if let Some(Err(mismatch)) =
        schema::message_for(api_version, object["kind"].text()).map(|it| schema::conform(it, &mut object))
    {
        tracing::error!(%mismatch, api_version, "a translation made an object that is not of its kind");
    }
    object
}

impl Kind {
    /// Whether what is served can differ from what is stored.
    pub(crate) fn is_converted(&self) -> bool {
        self.translation.is_some() || self.custom.is_some()
    }

    fn serves_as_stored(&self, object: &Object) -> bool {
        self.translation.is_none()
            && self
                .custom
                .as_ref()
                .is_none_or(|it| object.api_version == self.api_version && !it.definition.postdates(object))
    }
}

impl Api {
    /// The stored object as `kind` serves it.
    pub async fn present(&self, kind: &Kind, mut object: Arc<Object>) -> Result<Arc<Object>> {
        self.present_all(kind, [&mut object]).await?;
        Ok(object)
    }

    /// [`Self::present`] for many, with at most one call to a webhook. After a failure they are as they were.
    pub async fn present_all(&self, kind: &Kind, objects: impl IntoIterator<Item = &mut Arc<Object>>) -> Result<()> {
        if !kind.is_converted() {
            return Ok(());
        }
        let foreign = Vec::from_iter(objects.into_iter().filter(|object| !kind.serves_as_stored(object)));
        let mut values = Vec::from_iter(foreign.iter().map(|object| object.to_served_value()));
        if let Some(custom) = &kind.custom {
            values.iter_mut().for_each(|value| custom.definition.reshape(value));
            Box::pin(self.convert_custom(&custom.definition, &mut values, &kind.api_version)).await?;
        } else if let Some(translation) = kind.translation {
            values.iter_mut().for_each(|value| *value = translation.served(value));
        }
        for (object, value) in foreign.into_iter().zip(values) {
            let mut served = Object::new(kind.resource, &value).map_err(ApiError::internal)?;
            served.revision = object.revision;
            *object = Arc::new(served.with_managed_fields(object.share_managed_fields()));
        }
        Ok(())
    }

    /// Brings the object that `request` is about to write to the version that is stored.
    pub(crate) async fn convert_for_storage(&self, request: &Request, object: &mut Value) -> Result<()> {
        if let Some(definition) = request.kind.custom.as_ref().map(|custom| &custom.definition) {
            Box::pin(self.convert_custom(definition, slice::from_mut(object), definition.stored_version())).await?;
            definition.reshape(object);
        } else if let Some(translation) = request.kind.translation {
            *object = translation.stored(object);
            if request.kind.has(Subresource::Status) {
                self.restore_unwritten_part(request, object);
            }
        }
        Ok(())
    }

    /// A translation can lose detail, or move it into metadata. Neither may reach the part that is not being written.
    fn restore_unwritten_part(&self, request: &Request, object: &mut Value) {
        let part = if request.subresource == Some(Subresource::Status) { "spec" } else { "status" };
        let empty = || self.catalog().by_resource(request.kind.resource).map(|stored| stored.empty_status());
        object.set(part, self.store.get(&request.key).map(|old| old.to_value().remove(part)).or_else(empty));
    }

    /// Brings an object from one version of a resource to another.
    pub(crate) async fn convert(&self, from: &Kind, to: &Kind, object: &mut Value) -> Result<()> {
        if let Some(custom) = &to.custom {
            return Box::pin(self.convert_custom(&custom.definition, slice::from_mut(object), &to.api_version)).await;
        }
        from.translation.into_iter().for_each(|translation| *object = translation.stored(object));
        to.translation.into_iter().for_each(|translation| *object = translation.served(object));
        Ok(())
    }
}
