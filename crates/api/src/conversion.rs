//! Between the version that an object is stored in and the one that a request names.
//!
//! A kind that is served as it is stored pays for nothing here but a check.

use std::slice;
use std::sync::Arc;

use coracle_model::Object;
use serde_json::Value;

use crate::kind::Kind;
use crate::{Api, ApiError, Result};

/// How a built-in kind differs from the version that stores its objects. Both directions leave what the schema would.
#[derive(Clone, Copy)]
pub struct Translation {
    pub from_stored: fn(&mut Value),
    pub to_stored: fn(&mut Value),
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
            values.iter_mut().for_each(translation.from_stored);
        }
        for (object, value) in foreign.into_iter().zip(values) {
            let mut served = Object::new(kind.resource, &value).map_err(ApiError::internal)?;
            served.revision = object.revision;
            *object = Arc::new(served.with_managed_fields(object.share_managed_fields()));
        }
        Ok(())
    }

    /// Brings an object of `kind` to the version that is stored.
    pub(crate) async fn convert_for_storage(&self, kind: &Kind, object: &mut Value) -> Result<()> {
        if let Some(definition) = kind.custom.as_ref().map(|custom| &custom.definition) {
            Box::pin(self.convert_custom(definition, slice::from_mut(object), definition.stored_version())).await?;
            definition.reshape(object);
        } else if let Some(translation) = kind.translation {
            (translation.to_stored)(object);
        }
        Ok(())
    }
}
