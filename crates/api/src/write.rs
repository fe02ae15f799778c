//! The one path that every write takes.

mod create;
mod decode;
mod delete;
mod update;

use std::sync::Arc;

use coracle_model::{Object, Resource};
use coracle_store::{Write, WriteError};
pub use delete::{DeleteOptions, Deleted, Preconditions, Propagation};
use serde_json::Value;
pub use update::{Mutation, Updated};

use crate::custom::DEFINITIONS;
use crate::validation::{Field, Findings};
use crate::{Api, ApiError, Reason, Request, Result};

/// Upstream's etcd takes no more in one write.
const MAX_OBJECT_BYTES: usize = 3 << 19;

impl Api {
    /// `None` where another write got in first, and the caller should start again from a fresh read.
    async fn commit(&self, request: &Request, write: Write) -> Result<Option<Arc<Object>>> {
        if request.dry_run {
            return Ok(match write {
                Write::Create(object) => self.store.get(&object.key).is_none().then(|| Arc::new(object)),
                Write::Update { mut object, expected } | Write::Delete { last: mut object, expected } => {
                    object.revision = expected;
                    Some(Arc::new(object))
                }
            });
        }
        let outcome = match request.kind.resource {
            Resource::SERVICES => Box::pin(self.write_service(write)).await,
            _ => self.store.write(write).await,
        };
        match outcome {
            Ok(object) if request.kind.resource == DEFINITIONS && request.subresource.is_none() => {
                self.establish(&object).await;
                Ok(Some(object))
            }
            Ok(object) => Ok(Some(object)),
            Err(WriteError::Exists | WriteError::Conflict) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Changes an object on behalf of a subresource that has made its own checks, with no defaults or validation.
    pub(crate) async fn rewrite(
        &self,
        request: &Request,
        change: impl Fn(&Object, &mut Value) -> Result<()>,
    ) -> Result<Arc<Object>> {
        loop {
            let old = self.get(request)?;
            let mut value = old.to_value();
            change(&old, &mut value)?;
            let object = encode(request.kind.resource, &value, old.share_managed_fields())?;
            if object.same_content(&old) {
                return Ok(old);
            }
            if let Some(object) = self.commit(request, Write::Update { object, expected: old.revision }).await? {
                return Ok(object);
            }
        }
    }
}

fn encode(resource: Resource, value: &Value, managed_fields: Option<Arc<[u8]>>) -> Result<Object> {
    let object = Object::new(resource, value).map_err(ApiError::bad_request)?;
    if object.size() > MAX_OBJECT_BYTES {
        let message = format!("Request entity too large: an object may take up to {MAX_OBJECT_BYTES} bytes");
        return Err(ApiError::new(Reason::RequestEntityTooLarge, message));
    }
    // As upstream, an object gives up its managed fields before it is refused for their size.
    let managed_fields = managed_fields.filter(|entries| object.size() + entries.len() <= MAX_OBJECT_BYTES);
    Ok(object.with_managed_fields(managed_fields))
}

/// Refuses `object`, a body of `request`, if `rules` finds fault with it.
pub(crate) fn check(request: &Request, object: &Value, rules: impl FnOnce(Field)) -> Result<()> {
    let (errors, warnings) = Findings::with_warnings(object, rules);
    warnings.into_iter().for_each(|warning| request.warn(warning));
    if errors.is_empty() {
        return Ok(());
    }
    let text = |value| coracle_model::json::Json::text(value);
    let group = text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
    let name = object["metadata"]["name"].as_str().unwrap_or(&request.key.name);
    Err(ApiError::invalid(group, text(&object["kind"]), name, &errors))
}

impl From<WriteError> for ApiError {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::Exists | WriteError::Conflict => Self::new(Reason::Conflict, error),
            WriteError::Disk(_) => Self::unsaved(error),
            WriteError::Unknown(_) => Self::new(Reason::Timeout, error),
            WriteError::Stopped | WriteError::Rewound => Self::new(Reason::ServiceUnavailable, error),
        }
    }
}
